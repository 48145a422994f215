//! Files of `NAME=value` lines. No message quotes one, since its values are secrets.

use std::collections::HashMap;

/// The variables of a file, or the number of a line and what is wrong with it.
pub fn parse(text: &str) -> Result<HashMap<String, String>, (usize, &'static str)> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut rest, mut variables) = (text.as_str(), HashMap::new());
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        rest = match rest.chars().next() {
            None => return Ok(variables),
            Some('#') => split_line(rest).1,
            Some(_) => {
                let line = || text[..text.len() - rest.len()].matches('\n').count() + 1;
                let (name, value, after) = assignment(rest).map_err(|problem| (line(), problem))?;
                variables.insert(name.to_owned(), value);
                after
            }
        };
    }
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_at(text.find('\n').unwrap_or(text.len()))
}

/// Also returns the text that follows it.
fn assignment(text: &str) -> Result<(&str, String, &str), &'static str> {
    let (name, _) = split_line(text).0.split_once('=').ok_or("write it as NAME=value")?;
    let (written, name) = (&text[name.len() + 1..], name.trim_end());
    let name = name.strip_prefix("export").filter(|it| it.starts_with(char::is_whitespace)).unwrap_or(name).trim();
    if !crate::parse::is_variable_name(name) {
        return Err("a name has only ASCII letters, digits and `_`, and does not begin with a digit");
    }
    let start = written.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
    let (value, after) = match start.chars().next() {
        Some('\'') => start[1..].split_once('\'').map(|(value, after)| (value.to_owned(), after)).ok_or(UNCLOSED)?,
        Some('"') => double_quoted(&start[1..])?,
        Some('“' | '”' | '„' | '‘' | '’') => return Err("it has curly quotes; type straight ones instead"),
        _ => {
            let (line, after) = split_line(written);
            let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with(char::is_whitespace));
            let value = line[..comment.map_or(line.len(), |(at, _)| at)].trim();
            (Some(value).filter(|it| !it.contains("${")).ok_or(REFERENCE)?.to_owned(), after)
        }
    };
    match split_line(after) {
        (tail, after) if tail.trim().is_empty() || tail.trim().starts_with('#') => Ok((name, value, after)),
        _ => Err("there is more after the closing quote"),
    }
}

const UNCLOSED: &str = "its quote is never closed";
/// Some tools fill it in and some do not, so either reading would be wrong for somebody.
const REFERENCE: &str =
    "`${` is not filled in here; write the value out, or put it in single quotes to keep it as it is";

fn double_quoted(text: &str) -> Result<(String, &str), &'static str> {
    let (mut value, mut characters) = (String::new(), text.chars());
    loop {
        match characters.next().ok_or(UNCLOSED)? {
            '"' => return Ok((value, characters.as_str())),
            '$' if characters.as_str().starts_with('{') => return Err(REFERENCE),
            '\\' => match characters.next().ok_or(UNCLOSED)? {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_value_is_read_as_people_write_it() {
        for (text, value) in [
            ("A=b", "b"),
            ("\u{feff}# note\r\n\r\n  export A = b c \t\r\n", "b c"),
            ("B=1\rA=b\r", "b"),
            ("A=b # note", "b"),
            ("A=pa$s#w=rd", "pa$s#w=rd"),
            ("A=#fff", "#fff"),
            ("A= # note\nB=1", ""),
            ("A=\nB=1", ""),
            ("A=old\nA=new", "new"),
            ("A=it's", "it's"),
            ("A=' ${b} # \\n' # note", " ${b} # \\n"),
            (r#"A="a\n\"b\" \${c} \d""#, "a\n\"b\" ${c} \\d"),
            ("A=\"one\r\nB=two\"\r\n", "one\nB=two"),
        ] {
            assert_eq!(parse(text).unwrap()["A"], value, "{text:?}");
        }
    }

    #[test]
    fn what_is_ambiguous_is_refused_with_its_line() {
        for line in ["A", "A: b", "set A=b", "A\u{200b}=b", "=b", "A='b", "A=\"b\" c", "A=“b”", "A=${B}", "A=\"${B}\""]
        {
            assert_eq!(parse(&format!("B=1\n\n{line}\nC=2")).unwrap_err().0, 3, "{line}");
        }
    }
}
