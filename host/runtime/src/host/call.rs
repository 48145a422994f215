//! Calling any export for an operator, with values written in WAVE.

use cotillion_lifecycle::pool::Kind;
use cotillion_lifecycle::{Error, ErrorKind};
use wasmtime::component::types::ComponentFunc;
use wasmtime::component::wasm_wave::untyped::UntypedFuncCall;
use wasmtime::component::{Type, Val, wasm_wave};

use super::Host;
use crate::component::{Target, Unanswered, answer, enter, run};
use crate::instance::{CallContext, Deadline, Guest, Subject, Template};
use crate::plan;
use crate::sets;
use crate::telemetry::Trace;

impl Host {
    /// Calls an export of a component, or of a member named `SET/NAME`, and returns its result in WAVE, if it has one.
    ///
    /// `function` is a name, with as much of its interface as tells it apart: `amount` or `discount.amount`. Each
    /// argument is a value in WAVE, though a string needs no quotes. They may also follow the name, as in `add(1, 2)`.
    pub async fn call(&self, name: &str, function: &str, arguments: &[String]) -> Result<Option<String>, Error> {
        let (plan, refuse) = (self.plan(), |message| Error::new(ErrorKind::Host, message));
        let mut call = CallContext::new(Kind::Call, "a call", Deadline::Limit("a call"), Trace::default());
        let serving = |name| Some(&plan.entries.get(name)?.definition);
        let set = name.split_once('/').and_then(|(set, member)| Some((serving(set)?, member)));
        let (_set, callee, lease) = match (serving(name), set.filter(|(set, _)| set.kind() == plan::Kind::Set)) {
            (Some(callee), _) if callee.template.is_none() || !callee.kind().takes_calls() => {
                return Err(refuse(format!("{name} has no instance of its own whose exports could be called")));
            }
            (Some(callee), _) => (None, callee.clone(), enter(Target::Component(callee), &mut call).await?),
            (None, Some((set, member))) => {
                let (set, callee, lease) = sets::enter(set, member, &mut call).await.map_err(|(_, why)| why)?;
                (Some(set), callee, lease)
            }
            (None, None) => return Err(refuse(format!("there is no component named {name}"))),
        };

        let template = lease.instance.definition.template.clone().ok_or_else(|| refuse(format!("{name} is native")))?;
        let (function, written) = function.split_at(function.find('(').unwrap_or(function.len()));
        let (place, ty) = find(&template, function.trim()).map_err(|problem| refuse(format!("{name} {problem}")))?;
        let params = parse(ty, written, arguments).map_err(|problem| refuse(format!("`{function}` {problem}")))?;
        let mut results = vec![Val::Bool(false); ty.results().len()];
        let job = Guest::job(move |guest| {
            Box::pin(async move {
                guest.call_untyped(&template.functions[place], &params, &mut results).await?;
                Ok(guest.with(|_, call| call.failure.take()).map_or(Ok(results), |text| Err(Unanswered::failed(text))))
            })
        });
        call.subject = Subject::Function(place);
        let began = call.began;
        let outcome = answer(&callee, lease, call, |lease, call| run(lease, call, job)).await.flatten();
        callee.log.counters.count_call(began.elapsed(), outcome.is_ok());
        outcome?.first().map(wasm_wave::to_string).transpose().map_err(|error| refuse(error.to_string()))
    }
}

/// The place and type of the one function that has this name.
fn find<'a>(template: &'a Template, wanted: &str) -> Result<(usize, &'a ComponentFunc), String> {
    let all = template.functions.iter().enumerate().filter_map(|(place, function)| {
        let interface = &template.program.exports[function.interface];
        let ty = &interface.functions[&function.name];
        // The host calls these itself, each at its proper time.
        let is_hosts = [plan::LIFECYCLE, plan::WORKER, plan::HOOKS].concat().iter().any(|it| interface.name.fits(it));
        let is_writable = ty.params().map(|(_, ty)| ty).chain(ty.results()).all(|ty| is_writable(&ty));
        (!is_hosts && is_writable).then_some((place, &interface.name, &function.name, ty))
    });
    let (interface, function) = wanted.rsplit_once(['.', '#']).unwrap_or(("", wanted));
    let matching: Vec<_> = (all.clone())
        .filter(|(_, its, name, _)| {
            *name == function
                && (interface.is_empty() || its.fits(interface) || its.base().ends_with(&format!("/{interface}")))
        })
        .collect();
    let list = |functions: &[(_, &crate::program::Name, &String, _)]| {
        let names = functions.iter().map(|(_, interface, name, _)| format!("{}.{name}", interface.as_str()));
        names.map(|name| name.trim_start_matches('.').to_owned()).collect::<Vec<_>>().join(", ")
    };
    match (&matching[..], all.collect::<Vec<_>>()) {
        ([(place, .., ty)], _) => Ok((*place, ty)),
        ([], all) if all.is_empty() => Err("exports no function that takes and gives only plain values".to_owned()),
        ([], all) => {
            Err(format!("has no function `{wanted}` that takes and gives only plain values; it has {}", list(&all)))
        }
        (several, _) => Err(format!("has more than one `{wanted}`: name one of {}", list(several))),
    }
}

/// Whether WAVE has a form for it.
fn is_writable(ty: &Type) -> bool {
    match ty {
        Type::List(list) => is_writable(&list.ty()),
        Type::Option(option) => is_writable(&option.ty()),
        Type::Record(record) => record.fields().all(|field| is_writable(&field.ty)),
        Type::Tuple(tuple) => tuple.types().all(|ty| is_writable(&ty)),
        Type::Variant(variant) => variant.cases().flat_map(|case| case.ty).all(|ty| is_writable(&ty)),
        Type::Result(result) => result.ok().iter().chain(&result.err()).all(is_writable),
        Type::Own(_) | Type::Borrow(_) | Type::Future(_) | Type::Stream(_) | Type::ErrorContext | Type::Map(_) => false,
        _ => true,
    }
}

/// `written` is what followed the function's name.
fn parse(function: &ComponentFunc, written: &str, arguments: &[String]) -> Result<Vec<Val>, String> {
    let shown = |(name, ty): (&str, Type)| format!("{name}: {}", wasm_wave::wasm::DisplayType(&ty));
    let takes = format!("takes ({})", function.params().map(shown).collect::<Vec<_>>().join(", "));
    if !written.is_empty() && arguments.is_empty() {
        let (call, types) = (format!("f{written}"), function.params().map(|(_, ty)| ty).collect::<Vec<_>>());
        return (UntypedFuncCall::parse(&call).and_then(|call| call.to_wasm_params(&types)))
            .map_err(|error| format!("{takes}, but cannot read {written}: {error}"));
    }
    if !written.is_empty() || arguments.len() != function.params().len() {
        return Err(format!("{takes}, but was given {}", arguments.len() + usize::from(!written.is_empty())));
    }
    let read = |((name, ty), text): ((&str, Type), &String)| match ty {
        Type::String if !text.starts_with('"') => Ok(Val::String(text.clone())),
        ty => wasm_wave::from_str(&ty, text).map_err(|error| format!("{takes}, but cannot read `{name}`: {error}")),
    };
    function.params().zip(arguments).map(read).collect()
}
