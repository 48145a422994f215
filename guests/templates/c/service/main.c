// The arguments of an export are yours to free. The bindings free what it returns.

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "app.h"

static int64_t total;

static bool parse(const uint8_t *text, size_t length, int64_t *number) {
    char digits[24] = "", *end;
    if (length == 0 || length >= sizeof digits) return false;
    memcpy(digits, text, length);
    errno = 0;
    *number = strtoll(digits, &end, 10);
    return errno == 0 && end == digits + length;
}

static bool fail(app_string_t *error, const char *message) {
    app_string_dup(error, message);
    return false;
}

bool exports_cotillion_lifecycle_lifecycle_start(cotillion_lifecycle_types_own_components_t components,
                                                 cotillion_lifecycle_types_own_context_t context,
                                                 app_option_string_t *value, app_string_t *error) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    cotillion_lifecycle_types_components_drop_own(components);

    app_string_t key, from;
    app_string_set(&key, "from");
    if (cotillion_lifecycle_types_method_context_config(cotillion_lifecycle_types_borrow_context(context), &key,
                                                        &from)) {
        bool valid = parse(from.ptr, from.len, &total);
        app_string_free(&from);
        if (!valid) return fail(error, "config.from is not an integer");
    }
    printf("counting from %" PRId64 "\n", total);
    value->is_some = false;
    return true;
}

bool exports_cotillion_lifecycle_callable_call(app_string_t *operation, app_list_u8_t *payload, app_list_u8_t *answer,
                                               app_string_t *error) {
    int64_t amount, sum;
    bool is_add = operation->len == 3 && memcmp(operation->ptr, "add", 3) == 0;
    bool valid = parse(payload->ptr, payload->len, &amount);
    app_string_free(operation);
    app_list_u8_free(payload);
    if (!is_add) return fail(error, "there is no such operation; this component has: add");
    if (!valid) return fail(error, "the payload is not an integer");
    if (__builtin_add_overflow(total, amount, &sum)) return fail(error, "the total would overflow");

    char digits[24];
    total = sum;
    snprintf(digits, sizeof digits, "%" PRId64, total);
    *answer = (app_list_u8_t){(uint8_t *)strdup(digits), strlen(digits)};
    return true;
}

bool exports_cotillion_lifecycle_lifecycle_stop(app_string_t *error) {
    (void)error;
    printf("counted to %" PRId64 "\n", total);
    return true;
}

bool exports_cotillion_lifecycle_lifecycle_abortable(void) { return false; }
