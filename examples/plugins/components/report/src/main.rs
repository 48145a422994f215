//! Prints what each customer has sold so far.

use wasi::keyvalue::store;

wit_bindgen::generate!({ path: "../../../../wit/keyvalue", world: "imports" });

fn main() -> Result<(), store::Error> {
    let (sales, mut cursor) = (store::open("sales")?, None);
    loop {
        let page = sales.list_keys(cursor)?;
        for customer in page.keys {
            println!("{customer} has sold {}", String::from_utf8_lossy(&sales.get(&customer)?.unwrap_or_default()));
        }
        cursor = page.cursor;
        if cursor.is_none() {
            return Ok(());
        }
    }
}
