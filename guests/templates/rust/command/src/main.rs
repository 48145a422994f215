/// Runs once, to its end, before the components after it start. An error fails the start.
fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("ran");
    Ok(())
}
