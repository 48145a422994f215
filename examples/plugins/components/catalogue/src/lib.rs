//! Prices, for the API and for plugins. A plugin learns only those of its own customer.

use cotillion::plugins::caller::{self, Identity};
use exports::example::api::catalogue;
use exports::example::shop::prices;

wit_bindgen::generate!({
    path: ["../../../../wit", "../../../../wit/keyvalue", "../../../../wit/plugins", "../../wit", "../api/wit"],
    world: "example:api/provider",
    generate_all,
});

struct Catalogue;

impl catalogue::Guest for Catalogue {
    fn price(customer: String, item: String) -> Option<u32> {
        match (customer.as_str(), item.as_str()) {
            ("acme", "coffee") => Some(800),
            (_, "coffee") => Some(900),
            (_, "tea") => Some(450),
            _ => None,
        }
    }
}

impl prices::Guest for Catalogue {
    fn price(item: String) -> Option<u32> {
        let Identity::Plugin(plugin) = caller::get()? else { return None };
        <Self as catalogue::Guest>::price(plugin.name, item)
    }
}

export!(Catalogue);
