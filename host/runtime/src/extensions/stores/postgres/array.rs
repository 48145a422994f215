//! The text form of a one-dimensional array: `{1,NULL,"a b"}`.

pub fn encode(elements: &[Option<String>]) -> String {
    let quoted = elements.iter().map(|element| match element {
        Some(text) => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
        None => "NULL".to_owned(),
    });
    format!("{{{}}}", quoted.collect::<Vec<_>>().join(","))
}

/// None for an array with more dimensions, or with bounds of its own.
pub fn decode(text: &str) -> Option<Vec<Option<String>>> {
    let mut rest = text.strip_prefix('{')?.strip_suffix('}').filter(|inner| !inner.starts_with('{'))?;
    let mut elements = Vec::new();
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix('"') {
            let (mut characters, mut element) = (quoted.chars(), String::new());
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => element.push(characters.next()?),
                    character => element.push(character),
                }
            }
            elements.push(Some(element));
            rest = characters.as_str();
        } else {
            let (bare, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
            elements.push((bare != "NULL").then(|| bare.to_owned()));
            rest = after;
        }
        rest = rest.strip_prefix(',').unwrap_or(rest);
    }
    Some(elements)
}
