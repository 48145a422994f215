use cotillion_sdk::describe;
use script::Shell;

use crate::Provider;
use crate::exports::test::wide::errors::{CallError, Guest, HasNeither, HasOther, HasUnavailable};

fn run(script: &str) -> Result<String, String> {
    Shell(script::standard).run(script).map_err(describe)
}

impl Guest for Provider {
    fn as_string(script: String) -> Result<u64, String> {
        run(&script).map(|output| output.len() as u64)
    }

    fn as_call_error(script: String) -> Result<(), CallError> {
        run(&script).map(drop).map_err(CallError::Failed)
    }

    fn as_unavailable(script: String) -> Result<(), HasUnavailable> {
        run(&script).map(drop).map_err(|_| HasUnavailable::Denied)
    }

    fn as_other(script: String) -> Result<String, HasOther> {
        run(&script).map_err(|message| HasOther::Code(message.len() as u64))
    }

    fn as_neither(script: String) -> Result<(), HasNeither> {
        run(&script).map(drop).map_err(HasNeither::Reason)
    }
}
