//! The patterns of routes, and finding the most specific one that fits a request.
//!
//! `matchit` has no hosts, and refuses `/{name}` beside `/*`.

use std::collections::HashMap;
use std::fmt;

use percent_encoding::percent_decode_str;

use super::listener::Route;

const MAX_PARTS: usize = 64;

/// A route's `host` or `path`. It displays as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    text: String,
    /// Segments from the left, or labels from the right.
    parts: Vec<Part>,
    is_open: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Fixed(String),
    Named(String),
}

impl Pattern {
    pub(crate) fn everything() -> Self {
        Self { text: "/*".to_owned(), parts: Vec::new(), is_open: true }
    }

    pub(crate) fn path(text: &str) -> Result<Self, String> {
        let mut segments: Vec<_> = text.strip_prefix('/').ok_or("a path begins with `/`")?.split('/').collect();
        let is_open = segments.pop_if(|last| *last == "*").is_some();
        let inner = segments.len() - usize::from(!is_open);
        let fixed = |segment: &str| match percent_decode_str(segment).decode_utf8_lossy() {
            _ if segment.contains(['?', '#']) => Err("a route has no query or fragment"),
            _ if segment.contains('*') => Err("`*` goes only at the end of a path, as `/*`"),
            decoded if [".", ".."].contains(&&*decoded) || decoded.contains(['/', '\\']) => {
                Err("no request can have such a segment")
            }
            decoded => Ok(decoded.into_owned()),
        };
        if segments[..inner].contains(&"") {
            return Err("a path cannot hold `//`".to_owned());
        }
        Self::new(text, segments.into_iter(), is_open, fixed)
    }

    pub(crate) fn host(text: &str) -> Result<Self, String> {
        let is_ipv6 = text.starts_with('[') && text.ends_with(']');
        let fixed = |label: &str| match label {
            "*" => Err("write `{name}` for any one label"),
            _ if is_ipv6 || is_word(label) => Ok(label.to_ascii_lowercase()),
            _ => Err("a host is a name in ASCII, such as example.com, with no scheme or port"),
        };
        Self::new(text, text.strip_suffix('.').unwrap_or(text).rsplit('.'), false, fixed)
    }

    fn new<'a>(
        text: &str,
        parts: impl Iterator<Item = &'a str>,
        is_open: bool,
        fixed: impl Fn(&str) -> Result<String, &'static str>,
    ) -> Result<Self, String> {
        let part = |part: &str| match placeholder(part) {
            Some(name) => Ok(Part::Named(name.to_owned())),
            None if part.contains(['{', '}']) => Err("a `{name}` must be a whole segment or label"),
            None => fixed(part).map(Part::Fixed),
        };
        let parts: Vec<_> = parts.map(part).collect::<Result<_, _>>()?;
        match parts.len() {
            ..=MAX_PARTS => Ok(Self { text: text.to_owned(), parts, is_open }),
            _ => Err(format!("a pattern may have at most {MAX_PARTS} parts")),
        }
    }

    /// Whether it ends in `/*`.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// How many segments come before any `/*`.
    pub fn depth(&self) -> usize {
        self.parts.len()
    }

    /// Where `{name}` is: counted from the left of a path, and from the right of a host.
    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.parts.iter().position(|part| matches!(part, Part::Named(own) if own == name))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| if let Part::Named(name) = part { Some(&**name) } else { None })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The name in `{name}`.
pub fn placeholder(text: &str) -> Option<&str> {
    text.strip_prefix('{')?.strip_suffix('}').filter(|name| is_word(name))
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// Finds a request's route. At the first part in which two differ, a fixed one beats a `{name}`, which beats `/*`.
/// Hosts are compared before paths, and any host beats none.
#[derive(Default)]
pub struct Router {
    hosts: Tree<Tree<usize>>,
    any_host: Tree<usize>,
}

#[derive(Default)]
struct Tree<T> {
    fixed: HashMap<String, Self>,
    named: Option<Box<Self>>,
    /// For a pattern that ends here, and for one that ends here in `/*`.
    exact: Option<T>,
    open: Option<T>,
}

impl Router {
    /// The error has the places of two routes that take the same requests.
    pub fn new(routes: &[Route]) -> Result<Self, (usize, usize)> {
        let mut router = Self::default();
        for (index, route) in routes.iter().enumerate() {
            let paths = match &route.host {
                Some(host) => router.hosts.slot(host).get_or_insert_default(),
                None => &mut router.any_host,
            };
            paths.slot(&route.path).replace(index).map_or(Ok(()), |first| Err((first, index)))?;
        }
        Ok(router)
    }

    /// Returns the route's place. `host` is in lower case, and the `segments` are decoded.
    pub fn find<'a>(&self, host: &str, segments: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
        let by_path = |paths: &Tree<usize>| paths.find(segments.clone(), &|index| Some(*index));
        self.hosts.find(host.rsplit('.'), &by_path).or_else(|| by_path(&self.any_host))
    }
}

impl<T: Default> Tree<T> {
    fn slot(&mut self, pattern: &Pattern) -> &mut Option<T> {
        let end = pattern.parts.iter().fold(self, |tree, part| match part {
            Part::Fixed(text) => tree.fixed.entry(text.clone()).or_default(),
            Part::Named(_) => tree.named.get_or_insert_default(),
        });
        if pattern.is_open { &mut end.open } else { &mut end.exact }
    }

    fn find<'a>(
        &self,
        mut parts: impl Iterator<Item = &'a str> + Clone,
        pick: &impl Fn(&T) -> Option<usize>,
    ) -> Option<usize> {
        let closer = match parts.next() {
            None => self.exact.as_ref().and_then(pick),
            Some(part) => (self.fixed.get(part).into_iter())
                .chain(self.named.as_deref().filter(|_| !part.is_empty()))
                .find_map(|tree| tree.find(parts.clone(), pick)),
        };
        closer.or_else(|| self.open.as_ref().and_then(pick))
    }
}
