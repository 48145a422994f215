//! Renders plain text as a web page.

use cotillion_sdk::{Callable, Component, Components, Context, Result, ensure};

struct Page {
    title: String,
}

impl Component for Page {
    fn start(_components: Components, context: Context) -> Result<Self> {
        Ok(Page { title: escape(&context.require::<String>("title")?) })
    }
}

impl Callable for Page {
    fn call(&mut self, operation: &str, text: Vec<u8>) -> Result<Vec<u8>> {
        ensure!(operation == "render", "there is no operation {operation}; this component has: render");
        let mut html = format!("<!doctype html>\n<title>{}</title>\n", self.title);
        for line in String::from_utf8(text)?.lines().filter(|line| !line.trim().is_empty()) {
            html += &format!("<p>{}</p>\n", escape(line));
        }
        Ok(html.into())
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

cotillion_sdk::component!(Page: Callable);
