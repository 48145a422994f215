//! What a statement may leave behind in its session.
//!
//! A reset costs more than a simple statement, so it is skipped after one that plainly leaves nothing. A trigger or a view
//! can hide what this looks for, so there is always one between two components.

/// A word that may come before a bracket, and is either no function or one with no effect on the session.
const HARMLESS: &str = "all and any array array_agg as avg between by cast coalesce conflict count else exists filter from \
    greatest group having in join lateral least length lower max min not now nullif on or over returning row select set sum \
    then union upper using values when where";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Taint {
    None,
    /// A role, a setting, a lock, a temporary table or a cursor.
    State,
    /// Those, and prepared statements.
    Anything,
}

impl Taint {
    pub fn of(sql: &str) -> Self {
        let sql = sql.to_ascii_lowercase();
        let mut words = sql.split(|c| !is_in_word(c));
        if !["select", "insert", "update", "delete", "with", "values", "merge"].contains(&first_word(&sql)) {
            return Self::Anything;
        }
        let is_call = |before: &str| {
            let before = before.trim_end();
            let (earlier, name) =
                before.split_at(before.trim_end_matches(|c| is_in_word(c) || ".\"".contains(c)).len());
            !name.is_empty() && !HARMLESS.split(' ').any(|it| it == name) && !earlier.trim_end().ends_with(" into")
        };
        let is_plain = !sql.contains("--")
            && !sql.contains("/*")
            && !words.any(|word| ["temp", "temporary"].contains(&word) || word.starts_with("pg_"))
            && !sql.rsplit('(').skip(1).any(is_call);
        if is_plain { Self::None } else { Self::State }
    }
}

pub(super) fn first_word(sql: &str) -> &str {
    sql.trim_start().split(|c| !is_in_word(c)).next().unwrap_or_default()
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_$".contains(character) || !character.is_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_statement_that_calls_nothing_is_plain() {
        for (sql, taint) in [
            ("SELECT count(*) FROM t WHERE id IN ($1, (1 + 2))", Taint::None),
            ("insert into shop.\"Orders\" (a) values ($1) on conflict (a) do nothing", Taint::None),
            ("select set_config ('role', 'x', false)", Taint::State),
            ("select \"count\"(1)", Taint::State),
            ("select mine.count(1)", Taint::State),
            ("select f/**/(1)", Taint::State),
            ("select f -- in\n(1)", Taint::State),
            ("select 1 into temp t", Taint::State),
            ("update pg_settings set setting = 'x'", Taint::State),
            ("set role x", Taint::Anything),
            ("/* select */ prepare s as select 1", Taint::Anything),
        ] {
            assert_eq!(Taint::of(sql), taint, "{sql}");
        }
    }
}
