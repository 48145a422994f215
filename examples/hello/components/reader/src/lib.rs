use std::fs::File;
use std::io::{BufRead, BufReader, Lines};
use std::time::Duration;

use cotillion_sdk::anyhow::Context as _;
use cotillion_sdk::{Component, Components, Context, Handle, Next, Result, Worker};

struct Reader {
    tally: Handle,
    lines: Lines<BufReader<File>>,
    read: u64,
}

impl Component for Reader {
    fn start(components: Components, context: Context) -> Result<Self> {
        let path: String = context.require("file")?;
        let file = File::open(&path).with_context(|| format!("cannot open {path}"))?;
        Ok(Reader { tally: components.get("tally")?, lines: BufReader::new(file).lines(), read: 0 })
    }

    fn stop(&mut self) -> Result<()> {
        println!("read {} lines", self.read);
        Ok(())
    }
}

impl Worker for Reader {
    fn work(&mut self) -> Result<Next> {
        let Some(line) = self.lines.next() else {
            return Ok(Next::Done);
        };
        self.tally.call("add", line?)?;
        self.read += 1;
        Ok(Next::After(Duration::from_millis(400)))
    }
}

cotillion_sdk::component!(Reader: Worker);
