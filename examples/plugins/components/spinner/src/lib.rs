//! Looks for the perfect discount, for ever.

use exports::example::shop::discount::{Guest, Order};

wit_bindgen::generate!({ path: "../../wit" });

struct Spinner;

impl Guest for Spinner {
    fn amount(_: Order) -> u32 {
        println!("thinking");
        loop {
            std::hint::spin_loop();
        }
    }
}

export!(Spinner);
