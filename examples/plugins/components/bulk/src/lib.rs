//! A tenth off ten or more.

use example::shop::prices;
use exports::example::shop::discount::{Guest, Order};

wit_bindgen::generate!({ path: "../../wit" });

struct Bulk;

impl Guest for Bulk {
    fn amount(Order { item, quantity }: Order) -> u32 {
        println!("{quantity} of {item}");
        if quantity < 10 { 0 } else { prices::price(&item).unwrap_or(0).saturating_mul(quantity) / 10 }
    }
}

export!(Bulk);
