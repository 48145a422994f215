// The CRC-32 of zip and PNG, from a table that `start` fills.

#include "app.h"

static uint32_t table[256];

bool exports_cotillion_lifecycle_lifecycle_start(cotillion_lifecycle_types_own_components_t components,
                                                 cotillion_lifecycle_types_own_context_t context,
                                                 app_option_string_t *value, app_string_t *error) {
    (void)context;
    (void)error;
    cotillion_lifecycle_types_components_drop_own(components);
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int bit = 0; bit < 8; bit++) remainder = (remainder >> 1) ^ (remainder & 1 ? 0xedb88320 : 0);
        table[byte] = remainder;
    }
    value->is_some = false;
    return true;
}

uint32_t exports_example_polyglot_checksum_crc32(app_list_u8_t *data) {
    uint32_t crc = UINT32_MAX;
    for (size_t at = 0; at < data->len; at++) crc = table[(crc ^ data->ptr[at]) & 0xff] ^ (crc >> 8);
    app_list_u8_free(data);
    return ~crc;
}

bool exports_cotillion_lifecycle_lifecycle_stop(app_string_t *error) {
    (void)error;
    return true;
}

bool exports_cotillion_lifecycle_lifecycle_abortable(void) { return false; }
