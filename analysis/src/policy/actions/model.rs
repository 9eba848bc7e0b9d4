//! A workflow and a composite action, as rules read them. A part that has the wrong shape is a gap.

use assize_kernel::Digest;

use crate::{
    policy::report::{Input, quoted},
    syntax::{Member, Node, Span, Value},
};

pub(super) struct Workflow<'a> {
    /// Where a finding about the whole workflow stands.
    pub(super) place: &'a Span,
    pub(super) triggers: Vec<Trigger<'a>>,
    pub(super) permissions: Option<&'a Member>,
    pub(super) env: Option<&'a Node>,
    pub(super) jobs: Vec<Job<'a>>,
}

pub(super) struct Trigger<'a> {
    pub(super) event: &'a str,
    /// The kinds of activity that it is limited to, if any.
    pub(super) types: Vec<&'a str>,
}

pub(super) struct Job<'a> {
    pub(super) id: &'a str,
    /// As messages name it.
    pub(super) name: String,
    /// Of the id, which is hashed once however long it is.
    pub(super) identity: Digest,
    pub(super) needs: Vec<&'a str>,
    pub(super) condition: Option<&'a Node>,
    pub(super) permissions: Option<&'a Member>,
    pub(super) env: Option<&'a Node>,
    pub(super) matrix: Option<&'a Node>,
    pub(super) outputs: Option<&'a Node>,
    /// Of its container and its services.
    pub(super) images: Vec<Image<'a>>,
    /// The reusable workflow that it calls.
    pub(super) uses: Option<Uses<'a>>,
    pub(super) with: Option<&'a Node>,
    pub(super) steps: Vec<Step<'a>>,
}

pub(super) struct Action<'a> {
    /// The default of each input that has one.
    pub(super) defaults: Vec<(&'a str, &'a Node)>,
    pub(super) steps: Vec<Step<'a>>,
}

pub(super) struct Step<'a> {
    pub(super) id: Option<&'a str>,
    pub(super) condition: Option<&'a Node>,
    pub(super) env: Option<&'a Node>,
    pub(super) run: Option<&'a Node>,
    /// Its own, or the default of its job or workflow.
    pub(super) working_directory: Option<&'a str>,
    pub(super) uses: Option<Uses<'a>>,
    pub(super) with: Option<&'a Node>,
}

pub(super) struct Image<'a> {
    pub(super) name: &'a str,
    pub(super) span: &'a Span,
}

pub(super) struct Uses<'a> {
    pub(super) reference: &'a str,
    pub(super) span: &'a Span,
    pub(super) target: Target<'a>,
}

#[derive(PartialEq, Eq)]
pub(super) enum Target<'a> {
    /// A path in this repository.
    Local(&'a str),
    /// `owner/name`, and any path in it.
    Repository(&'a str),
    Image,
    Ownerless,
}

impl<'a> Workflow<'a> {
    pub(super) fn read(input: &mut Input, root: &'a Node) -> Option<Self> {
        let members = fields(input, root, "the workflow")?;
        let first = root.member("jobs").or(members.first());
        Some(Self {
            place: first.map_or(&root.span, |member| &member.key_span),
            triggers: root.get("on").map(triggers).unwrap_or_default(),
            permissions: root.member("permissions"),
            env: root.get("env"),
            jobs: jobs(input, root),
        })
    }
}

fn triggers(on: &Node) -> Vec<Trigger<'_>> {
    let Some(members) = on.members() else {
        return names(Some(on)).into_iter().map(|event| Trigger { event, types: vec![] }).collect();
    };
    members
        .iter()
        .map(|it| Trigger { event: &it.key, types: names(it.node.get("types")) })
        .collect()
}

fn jobs<'a>(input: &mut Input, root: &'a Node) -> Vec<Job<'a>> {
    let Some(jobs) = root.member("jobs") else {
        input.gap(&root.span, "the workflow has no `jobs`");
        return Vec::new();
    };
    let Some(members) = input.members(&jobs.node, "`jobs`") else { return Vec::new() };
    if members.is_empty() {
        input.gap(&jobs.key_span, "the workflow has no job");
    }
    let directory = default_directory(root);
    members.iter().filter_map(|member| Job::read(input, member, directory)).collect()
}

impl<'a> Job<'a> {
    fn read(input: &mut Input, member: &'a Member, directory: Option<&'a str>) -> Option<Self> {
        let node = &member.node;
        let name = format!("job {}", quoted(&member.key));
        let members = fields(input, node, &name)?;
        Some(Self {
            id: &member.key,
            name,
            identity: Digest::of(member.key.as_bytes()),
            needs: names(node.get("needs")),
            condition: node.get("if"),
            permissions: node.member("permissions"),
            env: node.get("env"),
            matrix: node.get("strategy").map(|it| it.get("matrix").unwrap_or(it)),
            outputs: node.get("outputs"),
            images: images(members),
            uses: node.get("uses").and_then(|uses| Uses::read(input, uses)),
            with: node.get("with"),
            steps: steps(input, node.member("steps"), default_directory(node).or(directory)),
        })
    }
}

/// Only an advisory rule reads these, so other shapes are no gap.
fn images(job: &[Member]) -> Vec<Image<'_>> {
    let mut containers = Vec::new();
    for Member { key, node, .. } in job {
        match &**key {
            "container" => containers.push(node),
            "services" => containers.extend(entries(Some(node)).iter().map(|it| &it.node)),
            _ => {}
        }
    }
    containers.into_iter().filter_map(Image::read).collect()
}

impl<'a> Image<'a> {
    fn read(container: &'a Node) -> Option<Self> {
        let node = container.get("image").unwrap_or(container);
        // An empty image means no container.
        let name = node.text().map(str::trim).filter(|name| !name.is_empty())?;
        Some(Self { name, span: &node.span })
    }
}

impl<'a> Action<'a> {
    pub(super) fn read(input: &mut Input, root: &'a Node) -> Self {
        let inputs = entries(root.get("inputs")).iter();
        Self {
            defaults: inputs.filter_map(|it| Some((&*it.key, it.node.get("default")?))).collect(),
            steps: steps(input, root.get("runs").and_then(|runs| runs.member("steps")), None),
        }
    }
}

/// The steps of a list, with those of each `parallel` group in its place.
fn steps<'a>(
    input: &mut Input,
    list: Option<&'a Member>,
    directory: Option<&'a str>,
) -> Vec<Step<'a>> {
    let mut all = Vec::new();
    let Some(list) = list else { return all };
    for node in input.items(&list.node, quoted(&list.key)).unwrap_or_default() {
        if fields(input, node, "a step").is_none() {
            continue;
        }
        all.push(Step {
            id: node.get("id").and_then(Node::text),
            condition: node.get("if"),
            env: node.get("env"),
            run: node.get("run"),
            working_directory: node.get("working-directory").and_then(Node::text).or(directory),
            uses: node.get("uses").and_then(|uses| Uses::read(input, uses)),
            with: node.get("with"),
        });
        all.extend(steps(input, node.member("parallel"), directory));
    }
    all
}

impl<'a> Step<'a> {
    /// Whether it uses the action `owner/name`, in any version.
    pub(super) fn is(&self, action: &str) -> bool {
        self.uses.as_ref().is_some_and(|uses| match uses.target {
            Target::Repository(name) => name.trim_end_matches('/').eq_ignore_ascii_case(action),
            _ => false,
        })
    }

    /// What it gives its action under `name`, which GitHub reads in any case.
    pub(super) fn argument(&self, name: &str) -> Option<&'a Node> {
        entries(self.with).iter().find(|it| it.key.eq_ignore_ascii_case(name)).map(|it| &it.node)
    }
}

impl<'a> Uses<'a> {
    fn read(input: &mut Input, node: &'a Node) -> Option<Self> {
        let reference = input.text(node, "`uses`")?.trim();
        if reference.is_empty() {
            input.gap(&node.span, "`uses` is empty");
            return None;
        }
        Some(Self { reference, span: &node.span, target: Target::of(reference) })
    }
}

impl<'a> Target<'a> {
    fn of(reference: &'a str) -> Self {
        if reference.starts_with("docker://") {
            return Self::Image;
        }
        if let Some(path) = ["./", ".\\", "$/"].iter().find_map(|it| reference.strip_prefix(it)) {
            return Self::Local(path);
        }
        let name = reference.split_once('@').map_or(reference, |(name, _)| name);
        match name.split_once(['/', '\\']) {
            Some((owner, rest)) if !owner.is_empty() && !rest.is_empty() => Self::Repository(name),
            _ => Self::Ownerless,
        }
    }
}

fn default_directory(holder: &Node) -> Option<&str> {
    holder.get("defaults")?.get("run")?.get("working-directory")?.text()
}

/// One name, or a list of them.
fn names(node: Option<&Node>) -> Vec<&str> {
    match node.map(|node| &node.value) {
        Some(Value::Text(name)) => vec![name],
        Some(Value::List(items)) => items.iter().filter_map(Node::text).collect(),
        _ => Vec::new(),
    }
}

/// The members of a mapping that may be absent.
pub(super) fn entries(node: Option<&Node>) -> &[Member] {
    node.and_then(Node::members).unwrap_or_default()
}

/// The members of a mapping whose keys decide the verdict. A computed key could be any of them.
fn fields<'n>(input: &mut Input, node: &'n Node, what: &str) -> Option<&'n [Member]> {
    let members = input.members(node, what)?;
    for member in members.iter().filter(|member| has_expression(&member.key)) {
        input.gap(&member.key_span, format_args!("a key of {what} is an expression"));
    }
    Some(members)
}

pub(super) fn has_expression(text: &str) -> bool {
    text.contains("${{")
}
