//! Stubs in C, with the signatures that wit-bindgen 0.51 declares. Unlike the others, C keeps the names of aliases.

use heck::ToSnakeCase;
use wit_parser::{Function, Handle, Type, TypeDefKind};

use super::world::{Definition, Ty, World};
use super::{comment, escape};

const KEYWORDS: &str = "asm auto bool break case char const continue default do double else enum err extern false float \
    for goto if inline int long register restrict ret return short signed sizeof static stderr stdin stdout struct switch \
    true typedef typeof union unsigned void volatile while";

struct Writer<'a> {
    world: &'a World<'a>,
    /// What the names of one export's types begin with.
    prefix: String,
}

pub fn stubs(world: &World<'_>) -> String {
    let functions = world.exports.iter().flat_map(|export| {
        let prefix = match &export.interface {
            Some(it) if it.package.is_some() => format!("exports_{}", it.flat_name()),
            Some(it) => it.flat_name(),
            None => "app".to_owned(),
        };
        let name = if export.interface.is_some() { prefix.clone() } else { "exports_app".to_owned() };
        let writer = Writer { world, prefix };
        export.functions.iter().map(move |it| writer.function(&name, it.function))
    });
    let head = "// An export frees its arguments, and returns memory from malloc. build/app.h has the types.";
    format!("{head}\n#include \"app.h\"\n{}", functions.collect::<String>())
}

impl Writer<'_> {
    fn function(&self, owner: &str, function: &Function) -> String {
        let (mut params, mut body) = (Vec::new(), Vec::new());
        for param in &function.params {
            let name = escape(param.name.to_snake_case(), KEYWORDS);
            // An option is a pointer that may be null.
            let (ty, name, guard) = match self.kind(&param.ty) {
                Some(TypeDefKind::Option(it)) => (it, format!("maybe_{name}"), format!("if (maybe_{name}) ")),
                _ => (&param.ty, name, String::new()),
            };
            let (shown, pointer) = (self.name(ty), if self.is_scalar(&param.ty) { "" } else { "*" });
            params.push(format!("{shown} {pointer}{name}"));
            body.push(match self.owns_memory(ty) {
                true => format!("{guard}{}_free({name});", shown.trim_end_matches("_t")),
                false => format!("(void){name};"),
            });
        }
        let mut out = |ty: &Type, name: &str, is_set: bool| {
            params.push(format!("{} *{name}", self.name(ty)));
            body.push(if is_set { format!("*{name} = {};", self.value(ty)) } else { format!("(void){name};") });
        };
        let (returns, value) = match function.result.as_ref().map(|ty| (ty, self.definition(ty))) {
            None => ("void".to_owned(), None),
            Some((ty, _)) if self.is_scalar(ty) => (self.name(ty), Some(self.value(ty))),
            Some((_, Some(TypeDefKind::Option(it)))) => {
                out(it, "ret", false);
                ("bool".to_owned(), Some("false".to_owned()))
            }
            Some((_, Some(TypeDefKind::Result(it)))) => {
                it.ok.iter().for_each(|ty| out(ty, "ret", true));
                it.err.iter().for_each(|ty| out(ty, "err", false));
                ("bool".to_owned(), Some("true".to_owned()))
            }
            Some((ty, _)) => {
                out(ty, "ret", true);
                ("void".to_owned(), None)
            }
        };
        let body: String =
            body.into_iter().chain(value.map(|it| format!("return {it};"))).map(|it| format!("    {it}\n")).collect();
        let params = if params.is_empty() { "void".to_owned() } else { params.join(", ") };
        format!(
            "\n{}{returns} {owner}_{}({params}) {{\n{body}}}\n",
            comment(function, "//"),
            function.name.to_snake_case()
        )
    }

    fn kind(&self, ty: &Type) -> Option<&TypeDefKind> {
        if let Type::Id(id) = ty { Some(&self.world.resolve.types[*id].kind) } else { None }
    }

    /// As `kind`, with aliases followed.
    fn definition(&self, ty: &Type) -> Option<&TypeDefKind> {
        match self.kind(ty) {
            Some(TypeDefKind::Type(it)) => self.definition(it),
            kind => kind,
        }
    }

    fn is_scalar(&self, ty: &Type) -> bool {
        let named = |it: &Definition| !matches!(it, Definition::Record(_) | Definition::Variant(..));
        self.world.ty(ty).is_ok_and(|it| {
            matches!(it, Ty::Bool | Ty::Number(_) | Ty::Char) || matches!(&it, Ty::Named(.., it) if named(it))
        })
    }

    fn parts(&self, ty: &Type) -> Vec<Option<Type>> {
        match self.kind(ty) {
            Some(TypeDefKind::Type(it) | TypeDefKind::List(it) | TypeDefKind::Option(it)) => vec![Some(*it)],
            Some(TypeDefKind::Handle(Handle::Own(it) | Handle::Borrow(it))) => vec![Some(Type::Id(*it))],
            Some(TypeDefKind::Result(it)) => vec![it.ok, it.err],
            Some(TypeDefKind::Tuple(it)) => it.types.iter().copied().map(Some).collect(),
            Some(TypeDefKind::Record(it)) => it.fields.iter().map(|it| Some(it.ty)).collect(),
            Some(TypeDefKind::Variant(it)) => it.cases.iter().map(|it| it.ty).collect(),
            _ => Vec::new(),
        }
    }

    fn owns_memory(&self, ty: &Type) -> bool {
        let is_list = *ty == Type::String || matches!(self.kind(ty), Some(TypeDefKind::List(_)));
        is_list || self.parts(ty).iter().flatten().any(|it| self.owns_memory(it))
    }

    /// Whether, if it has no name, it belongs to the world and not to an interface.
    fn is_primitive(&self, ty: &Type) -> bool {
        use TypeDefKind as Kind;
        let is_plain =
            matches!(self.kind(ty), None | Some(Kind::Type(_) | Kind::List(_) | Kind::Option(_) | Kind::Tuple(_)));
        is_plain && self.parts(ty).iter().flatten().all(|it| self.is_primitive(it))
    }

    fn name(&self, ty: &Type) -> String {
        match (ty, self.word(ty)) {
            (Type::Id(id), word) if self.world.resolve.types[*id].name.is_some() || !self.is_primitive(ty) => {
                format!("{}_{word}_t", self.prefix)
            }
            (Type::Id(_) | Type::String, word) => format!("app_{word}_t"),
            (Type::Bool, word) => word,
            (Type::F32, _) => "float".to_owned(),
            (Type::F64, _) => "double".to_owned(),
            (_, word) => word.replace("char", "u").replace('u', "uint").replace('s', "int") + "_t",
        }
    }

    /// How it is spelt within the name of a type.
    fn word(&self, ty: &Type) -> String {
        let Type::Id(id) = ty else { return format!("{ty:?}").to_lowercase().replace("char", "char32") };
        let (definition, parts) = (&self.world.resolve.types[*id], self.parts(ty));
        let head = match &definition.kind {
            _ if let Some(name) = &definition.name => return name.to_snake_case(),
            TypeDefKind::Tuple(_) => format!("tuple{}", parts.len()),
            kind => kind.as_str().to_owned(),
        };
        parts
            .iter()
            .fold(head, |name, it| format!("{name}_{}", it.as_ref().map_or("void".to_owned(), |it| self.word(it))))
    }

    fn value(&self, ty: &Type) -> String {
        match self.world.ty(ty) {
            Ok(Ty::Bool) => "false".to_owned(),
            Ok(Ty::Named(.., Definition::Variant(place @ 1.., ..))) => format!("({}){{.tag = {place}}}", self.name(ty)),
            Ok(Ty::Number(_) | Ty::Char | Ty::Named(.., Definition::Enum(_) | Definition::Flags)) => "0".to_owned(),
            _ => format!("({}){{0}}", self.name(ty)),
        }
    }
}
