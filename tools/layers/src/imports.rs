//! Finds which top-level modules of a crate name which others.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::visit::{self, Visit};
use syn::{Attribute, Meta, UseTree};

/// For each top-level module, the others that it imports, each with the `file:line` of its first mention.
pub type Graph = BTreeMap<String, BTreeMap<String, String>>;

pub fn graph(root: &Path) -> Result<Graph> {
    let mut scan = Scan { folder: root.parent().unwrap_or(root).to_owned(), ..Scan::default() };
    scan.read(root.to_owned())?;
    let Scan { mut graph, aliases, mentions, globs, .. } = scan;
    if let Some((_, place)) = globs.iter().find(|(name, _)| name == "*" || graph.contains_key(name)) {
        bail!("{place}: a glob import to or from the crate's root hides which modules are used; list the names");
    }
    for Mention { module, name, place } in mentions {
        let target = if graph.contains_key(&name) { &name } else { aliases.get(&name).unwrap_or(&name) };
        if *target != module && graph.contains_key(target) {
            graph.entry(module).or_default().entry(target.clone()).or_insert(place);
        }
    }
    Ok(graph)
}

/// A top-level module's mention of a name in the crate's root.
struct Mention {
    module: String,
    name: String,
    place: String,
}

#[derive(Default)]
struct Scan {
    folder: PathBuf,
    file: PathBuf,
    /// The path of the module that is being read.
    module: Vec<String>,
    graph: Graph,
    /// Each name that the root imports, and the first segment of the path that it comes from.
    aliases: HashMap<String, String>,
    mentions: Vec<Mention>,
    /// Where each glob import to or from the root is, after the name in the root that it goes through.
    globs: Vec<(String, String)>,
    error: Option<anyhow::Error>,
}

impl Scan {
    fn read(&mut self, file: PathBuf) -> Result<()> {
        let text = fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let syntax = syn::parse_file(&text).with_context(|| format!("cannot parse {}", file.display()))?;
        let outer = std::mem::replace(&mut self.file, file);
        if !syntax.attrs.iter().any(is_cfg_test) {
            self.visit_file(&syntax);
        }
        self.file = outer;
        self.error.take().map_or(Ok(()), Err)
    }

    /// The segment of `path` that is a name in the crate's root, if the path passes through the root.
    fn name_in_root<'a>(&self, path: &'a [Segment]) -> Option<&'a Segment> {
        let mut depth = self.module.len();
        for segment in path {
            match segment.name.as_str() {
                "crate" => depth = 0,
                "super" => depth = depth.saturating_sub(1),
                "self" => {}
                _ => return (depth == 0).then_some(segment),
            }
        }
        None
    }

    fn mention(&mut self, path: &[Segment]) {
        if let (Some(module), Some(Segment { name, line })) = (self.module.first(), self.name_in_root(path)) {
            let place = format!("{}:{line}", self.file.display());
            self.mentions.push(Mention { module: module.clone(), name: name.clone(), place });
        }
    }

    fn use_tree(&mut self, tree: &UseTree, prefix: &[Segment]) {
        let (last, alias) = match tree {
            UseTree::Group(group) => return group.items.iter().for_each(|item| self.use_tree(item, prefix)),
            UseTree::Path(it) => return self.use_tree(&it.tree, &[prefix, &[Segment::from(&it.ident)]].concat()),
            UseTree::Name(it) => (Segment::from(&it.ident), it.ident.to_string()),
            UseTree::Rename(it) => (Segment::from(&it.ident), it.rename.to_string()),
            UseTree::Glob(it) => (Segment { name: "*".into(), line: it.star_token.span.start().line }, "*".into()),
        };
        let path = [prefix, &[last]].concat();
        let Some(Segment { name, line }) = self.name_in_root(&path).cloned() else { return };
        if alias == "*" && (self.module.is_empty() || name == "*") {
            self.globs.push((name, format!("{}:{line}", self.file.display())));
        } else if self.module.is_empty() {
            self.aliases.insert(alias, name);
        } else {
            self.mention(&path);
        }
    }
}

#[derive(Clone)]
struct Segment {
    name: String,
    line: usize,
}

impl From<&Ident> for Segment {
    fn from(ident: &Ident) -> Self {
        Self { name: ident.to_string(), line: ident.span().start().line }
    }
}

/// Overrides the visit of each kind of node, so that it skips one that is compiled only for tests.
macro_rules! skip_tests {
    ($($visit:ident: $node:ident),+) => {$(
        fn $visit(&mut self, node: &syn::$node) {
            if !is_test_only(node) {
                visit::$visit(self, node);
            }
        }
    )+};
}

impl Visit<'_> for Scan {
    skip_tests!(visit_item: Item, visit_impl_item: ImplItem, visit_trait_item: TraitItem, visit_stmt: Stmt);
    skip_tests!(visit_field: Field, visit_field_value: FieldValue, visit_variant: Variant, visit_arm: Arm);

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.module.push(item.ident.to_string());
        self.graph.entry(self.module[0].clone()).or_default();
        if item.content.is_some() {
            visit::visit_item_mod(self, item);
        } else if self.error.is_none() {
            let stem = self.folder.join(self.module.join("/"));
            let file = if stem.join("mod.rs").exists() { stem.join("mod.rs") } else { stem.with_extension("rs") };
            self.error = self.read(file).err();
        }
        self.module.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.use_tree(&item.tree, &[]);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(&path.segments.iter().map(|segment| Segment::from(&segment.ident)).collect::<Vec<_>>());
        visit::visit_path(self, path);
    }

    /// The arguments of macros and attributes have no grammar, so this looks for whatever reads as a path.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let mut path = Vec::new();
        let mut colons = 0;
        for token in tokens.clone() {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 {
                self.mention(&std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(ident) => path.push(Segment::from(&ident)),
                TokenTree::Group(group) => match syn::parse2(group.to_token_stream()) {
                    Ok(tree) if !path.is_empty() => self.use_tree(&tree, &path),
                    _ => self.visit_token_stream(&group.stream()),
                },
                _ => {}
            }
        }
        self.mention(&path);
    }
}

/// The nodes of `syn` share no accessor for their attributes, so this reads them back from the node's tokens.
fn is_test_only(node: &impl ToTokens) -> bool {
    let attributes = |input: ParseStream<'_>| Ok((Attribute::parse_outer(input)?, input.parse::<TokenStream>()?));
    attributes.parse2(node.to_token_stream()).is_ok_and(|(attributes, _)| attributes.iter().any(is_cfg_test))
}

fn is_cfg_test(attribute: &Attribute) -> bool {
    matches!(&attribute.meta, Meta::List(list) if list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}
