//! The manual shows only what works. Its steps are followed, and a guide's code is from files that are built.

use std::fs;

use cotillion_test_support::{Project, project, repository};

use crate::scaffold::{succeed, turn};
use crate::servers::Postgres;

fn follow(project: Project, page: &str) {
    let script = r#"PATH=$(dirname "$0"):$PATH exec "$1/scripts/follow" "$1/$2""#;
    let project = project.env("CARGO_TARGET_DIR", repository().join("target/guests"));
    succeed(&mut project.command_under(&["bash", "-c", script], &[repository().to_str().unwrap(), page]));
}

#[test]
fn the_readme() {
    follow(project!(), "README.md");
}

#[test]
fn the_tutorial() {
    follow(project!(), "docs/tutorial.md");
}

#[test]
fn the_how_to_pages() {
    let (_turn, postgres) = (turn("rust"), Postgres::new());
    follow(project!(), "docs/how-to/link.md");
    follow(
        project!().env("DATABASE_URL", postgres.url()).env("DATABASE_ADDRESS", postgres.address()),
        "docs/how-to/migrate.md",
    );
}

#[test]
fn every_link_leads_somewhere() {
    let pages = succeed(std::process::Command::new("git").args(["ls-files", "*.md"]).current_dir(repository()));
    let anchor = |heading: &str| {
        let text = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        text.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    let mut broken = Vec::new();
    for page in pages.lines().map(|page| repository().join(page)) {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        for link in
            prose.split("](").skip(1).filter_map(|it| Some(it.split_once(')')?.0)).filter(|it| !it.contains("://"))
        {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == fragment);
            if !file.exists() || !fragment.is_empty() && !fs::read_to_string(&file).is_ok_and(has_heading) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn each_block_of_code_is_from_its_file() {
    for language in ["python", "javascript", "c", "go"] {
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
