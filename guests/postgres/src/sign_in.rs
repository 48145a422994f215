//! From the startup message to the server's first "ready".

use std::io;

use bytes::BytesMut;
use connection::{Deadline, Fault};
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use crate::settings::Settings;
use crate::wire::{Wire, describe, dismissed, foreign, garbled};

/// Returns the request that cancels this session's current statement.
pub fn sign_in(wire: &mut Wire, settings: &Settings, deadline: Deadline) -> Result<BytesMut, Fault> {
    let mut dialogue = Dialogue { wire, settings, deadline };
    let startup = settings.startup.iter().map(|(key, value)| (*key, value.as_str()));
    dialogue.say(|out| frontend::startup_message(startup.chain([("user", settings.user.as_str())]), out))?;

    let mut cancel = BytesMut::new();
    loop {
        match dialogue.hear()? {
            Message::AuthenticationSasl(body) => {
                if !body.mechanisms().any(|name| Ok(name == SCRAM_SHA_256)).map_err(garbled)? {
                    return Err(unsupported());
                }
                dialogue.scram()?;
            }
            Message::AuthenticationMd5Password(body) => {
                let hash = md5_hash(settings.user.as_bytes(), dialogue.password()?, body.salt());
                dialogue.say(|out| frontend::password_message(hash.as_bytes(), out))?;
            }
            Message::AuthenticationCleartextPassword => {
                let password = dialogue.password()?;
                dialogue.say(|out| frontend::password_message(password, out))?;
            }
            Message::AuthenticationGss | Message::AuthenticationSspi | Message::AuthenticationKerberosV5 => {
                return Err(unsupported());
            }
            Message::AuthenticationOk => {}
            Message::BackendKeyData(key) => frontend::cancel_request(key.process_id(), key.secret_key(), &mut cancel),
            Message::ReadyForQuery(_) => return Ok(cancel),
            _ => return Err(foreign()),
        }
    }
}

struct Dialogue<'a> {
    wire: &'a mut Wire,
    settings: &'a Settings,
    deadline: Deadline,
}

impl<'a> Dialogue<'a> {
    /// Runs to its end, in which the server proves that it knows the password too.
    fn scram(&mut self) -> Result<(), Fault> {
        let failed = |error| Fault::Lost(format!("SCRAM authentication failed: {error}"));
        let mut scram = ScramSha256::new(self.password()?, ChannelBinding::unsupported());
        self.say(|out| frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out))?;
        let Message::AuthenticationSaslContinue(challenge) = self.hear()? else { return Err(foreign()) };
        scram.update(challenge.data()).map_err(failed)?;
        self.say(|out| frontend::sasl_response(scram.message(), out))?;
        let Message::AuthenticationSaslFinal(proof) = self.hear()? else { return Err(foreign()) };
        scram.finish(proof.data()).map_err(failed)
    }

    fn password(&self) -> Result<&'a [u8], Fault> {
        let missing = || Fault::Lost("the server wants a password: set config.password".to_owned());
        self.settings.password.as_deref().map(str::as_bytes).ok_or_else(missing)
    }

    fn say(&mut self, encode: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<(), Fault> {
        let mut message = BytesMut::new();
        encode(&mut message).map_err(|error| Fault::Lost(format!("the settings cannot be sent: {error}")))?;
        self.wire.send(&message, self.deadline)
    }

    fn hear(&mut self) -> Result<Message, Fault> {
        match self.wire.next(self.deadline) {
            Ok(Message::ErrorResponse(body)) => Err(dismissed(&describe(body.fields())?.0)),
            // Another protocol's greeting reads as the header of a huge message.
            Err(Fault::Abandoned(_)) => Err(foreign()),
            other => other,
        }
    }
}

fn unsupported() -> Fault {
    Fault::Lost("the server wants an authentication method other than SCRAM, MD5 or a plain password".to_owned())
}
