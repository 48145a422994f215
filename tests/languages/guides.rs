//! The guides show only code that is built. Above each block, a comment names the file that it is from.

use std::fs;

use cotillion_test_support::repository;

#[test]
fn each_block_of_code_is_from_its_file() {
    for language in ["rust", "python", "javascript", "c", "go"] {
        let guide = fs::read_to_string(repository().join(format!("docs/languages/{language}.md"))).unwrap();
        let pieces: Vec<_> = guide.split("```").collect();
        let mut checked = 0;
        for [before, block] in pieces.as_chunks().0 {
            let (syntax, code) = block.split_once('\n').unwrap();
            if syntax == "sh" {
                continue;
            }
            let file = before.trim_end().strip_suffix(" -->").and_then(|text| text.rsplit_once("<!-- "));
            let (_, file) = file.unwrap_or_else(|| panic!("{language}.md does not say where this is from:\n{code}"));
            let source = fs::read_to_string(repository().join(file)).unwrap();
            assert!(source.contains(code), "{language}.md shows what is not in {file}:\n{code}");
            checked += 1;
        }
        assert!(checked > 0, "{language}.md shows no code");
    }
}
