//! Finds the expressions in a text, and works out their taint and what they guard.

use github_actions_expressions::{
    Expr,
    call::{Call, Function},
    literal::Literal,
    op::{BinExpr, BinOp},
};

use super::{
    guards::{self, Truth},
    scope::Scope,
    threats::{Taint, Threats},
};
use crate::{
    policy::report::Input,
    syntax::{Node, Span},
};

const OPEN: &str = "${{";
/// GitHub's own limit.
const CHARACTERS: usize = 21_000;
/// The parser bounds nesting, but not a chain of operators, which is a tree as deep as it is long.
const OPERATORS: usize = 500;
/// No context has a longer path.
const KEYS: usize = 10;

/// One `${{ }}`.
pub(super) struct Expansion<'a> {
    /// What stands between the braces.
    pub(super) expression: &'a str,
    /// Its place in the value, with the braces.
    pub(super) range: Span,
    /// Its place in the file.
    pub(super) span: Span,
    pub(super) value: Evaluation,
}

#[derive(Clone, Copy)]
pub(super) struct Evaluation {
    pub(super) taint: Taint,
    truth: Truth,
}

impl Evaluation {
    fn tainted(taint: Taint) -> Self {
        Self { taint, truth: Truth::UNKNOWN }
    }

    fn boolean(truth: Truth) -> Self {
        Self { taint: Taint::default(), truth }
    }
}

/// The expansions in a scalar. One that cannot be parsed is a gap.
pub(super) fn expansions<'a>(
    input: &mut Input,
    scope: &Scope,
    node: &'a Node,
) -> Vec<Expansion<'a>> {
    let text = node.text().unwrap_or_default();
    let starts = |text: &str| text.match_indices(OPEN).map(|(at, _)| at).collect::<Vec<_>>();
    let in_value = starts(text);
    let in_file = starts(input.source(&node.span));
    let mut found = Vec::new();
    let mut passed = 0;
    for (index, &start) in in_value.iter().enumerate() {
        if start < passed {
            continue;
        }
        let inner = &text[start + OPEN.len()..];
        let Some(length) = closing_braces(inner) else {
            input.gap(&node.span, "an expression has no closing `}}`");
            break;
        };
        passed = start + OPEN.len() + length + 2;
        // An alias or an escape hides the braces, and then the whole scalar is the place.
        let mut span = node.span.clone();
        if in_file.len() == in_value.len() {
            span.start += in_file[index];
            let written = &input.source(&span)[OPEN.len()..];
            let written = &written[..written.floor_char_boundary(4 * length + 2)];
            span.end = span.start + OPEN.len() + closing_braces(written).map_or(0, |end| end + 2);
        }
        let expression = inner[..length].trim();
        let value = evaluate(input, scope, expression, &span);
        found.push(Expansion { expression, range: start..passed, span, value });
    }
    found
}

/// Of a scalar with its expressions expanded.
pub(super) fn taint(input: &mut Input, scope: &Scope, node: &Node) -> Taint {
    let parts = expansions(input, scope, node);
    let taint = parts.iter().fold(Taint::default(), |all, part| all | part.value.taint);
    taint.within(node.text().unwrap_or_default())
}

/// The threats that an `if` lets through.
pub(super) fn admitted(input: &mut Input, scope: &Scope, condition: Option<&Node>) -> Threats {
    let Some(node) = condition else { return Threats::ALL };
    let text = node.text().unwrap_or_default();
    if !text.contains(OPEN) && !text.trim().is_empty() {
        return evaluate(input, scope, text, &node.span).truth.holds;
    }
    match &expansions(input, scope, node)[..] {
        [whole] if whole.range.len() == text.len() => whole.value.truth.holds,
        // With anything around the braces it is a string, which is always true.
        _ => Threats::ALL,
    }
}

/// Where the first `}}` outside a string starts.
fn closing_braces(text: &str) -> Option<usize> {
    let mut in_string = false;
    text.as_bytes().windows(2).position(|pair| {
        in_string ^= pair[0] == b'\'';
        !in_string && pair == b"}}"
    })
}

fn evaluate(input: &mut Input, scope: &Scope, expression: &str, at: &Span) -> Evaluation {
    let cause = if expression.chars().count() > CHARACTERS {
        format!("is past the limit of {CHARACTERS} characters")
    } else if operators(expression) > OPERATORS {
        format!("is past the limit of {OPERATORS} operators")
    } else if let Ok(parsed) = Expr::parse(expression) {
        return outcome(scope, &parsed, &[]);
    } else {
        "cannot be parsed".into()
    };
    input.gap(at, format_args!("an expression {cause}"));
    Evaluation::boolean(Truth::UNKNOWN)
}

fn operators(expression: &str) -> usize {
    let count = |code: &str| -> usize {
        ["&&", "||", "==", "!=", "<", ">"].iter().map(|it| code.matches(it).count()).sum()
    };
    expression.split('\'').step_by(2).map(count).sum()
}

/// Of the member at `keys` of an expression's value, as `title` is in `(a || b).title`.
fn outcome(scope: &Scope, expr: &Expr, keys: &[String]) -> Evaluation {
    match expr {
        Expr::Context(context) => {
            let Some((head, rest)) = context.parts.split_first() else {
                return Evaluation::boolean(Truth::UNKNOWN);
            };
            let own = rest.iter().map(|part| key(part));
            let keys: Vec<_> = own.chain(keys.iter().cloned()).take(KEYS).collect();
            let taint = outcome(scope, head, &keys).taint;
            Evaluation {
                taint,
                truth: field(expr).map_or(Truth::UNKNOWN, |it| guards::is_set(&it)),
            }
        }
        Expr::Identifier(_) => Evaluation::tainted(scope.get(&[&[key(expr)], keys].concat())),
        Expr::BinExpr(operation) => binary(scope, operation, keys),
        Expr::UnExpr { expr, .. } => Evaluation::boolean(outcome(scope, expr, &[]).truth.negated()),
        Expr::Call(it) => call(scope, it, keys),
        Expr::Literal(Literal::Boolean(false)) => Evaluation::boolean(Truth::FALSE),
        Expr::Literal(_) | Expr::Star | Expr::Index(_) => Evaluation::boolean(Truth::UNKNOWN),
    }
}

fn binary(scope: &Scope, BinExpr { lhs, op, rhs }: &BinExpr, keys: &[String]) -> Evaluation {
    match op {
        BinOp::And | BinOp::Or => {
            let left = outcome(scope, lhs, keys);
            let right = outcome(scope, rhs, keys);
            if *op == BinOp::And {
                // It gives its left side only when that is empty.
                let taint = right.taint.only(left.truth.holds);
                Evaluation { taint, truth: left.truth.and(right.truth) }
            } else {
                let taint = left.taint | right.taint.only(left.truth.fails);
                Evaluation { taint, truth: left.truth.or(right.truth) }
            }
        }
        BinOp::Eq => Evaluation::boolean(equals(lhs, rhs)),
        BinOp::Neq => Evaluation::boolean(equals(lhs, rhs).negated()),
        BinOp::Gt | BinOp::Ge | BinOp::Lt | BinOp::Le => Evaluation::boolean(Truth::UNKNOWN),
    }
}

fn call(scope: &Scope, call: &Call, keys: &[String]) -> Evaluation {
    let arguments = || call.args.iter().map(|argument| outcome(scope, argument, &[]).taint);
    let sum = || arguments().fold(Taint::default(), |all, taint| all | taint);
    match (call.func, &call.args[..]) {
        (Function::FromJSON, [json]) => match &json.inner {
            Expr::Call(Call { func: Function::ToJSON, args }) if args.len() == 1 => {
                outcome(scope, &args[0], keys)
            }
            // JSON that is an outsider's text has their text in every member.
            json => Evaluation::tainted(outcome(scope, json, &[]).taint),
        },
        (Function::ToJSON, _) => Evaluation::tainted(sum().serialised()),
        // The items of a list are joined, and an object among them shows as `Object`.
        (Function::Join, [list, rest @ ..]) => {
            let mut taint = outcome(scope, list, &[]).taint;
            if field(list).is_some() {
                taint |= outcome(scope, list, &["*".into()]).taint;
            }
            for separator in rest {
                taint |= outcome(scope, separator, &[]).taint;
            }
            Evaluation::tainted(taint)
        }
        (Function::Format, [pattern, ..]) => Evaluation::tainted(sum().within(pattern.origin.raw)),
        (Function::Case, branches) => {
            let mut taint = Taint::default();
            let mut reach = Threats::ALL;
            for branch in branches.chunks(2) {
                if let [test, value] = branch {
                    let truth = outcome(scope, test, &[]).truth;
                    taint |= outcome(scope, value, keys).taint.only(reach & truth.holds);
                    reach = reach & truth.fails;
                } else {
                    taint |= outcome(scope, &branch[0], keys).taint.only(reach);
                }
            }
            Evaluation::tainted(taint)
        }
        (Function::Contains, [list, item]) => Evaluation::boolean(is_among(item, list)),
        _ => Evaluation::boolean(Truth::UNKNOWN),
    }
}

fn equals(left: &Expr, right: &Expr) -> Truth {
    match (field(left), field(right)) {
        (Some(left), Some(right)) => {
            guards::equals_field(&left, &right).and(guards::equals_field(&right, &left))
        }
        (Some(field), None) => equals_literal(&field, right),
        (None, Some(field)) => equals_literal(&field, left),
        (None, None) => Truth::UNKNOWN,
    }
}

fn equals_literal(field: &str, literal: &Expr) -> Truth {
    match literal {
        Expr::Literal(Literal::String(text)) => guards::equals_text(field, &text.to_lowercase()),
        Expr::Literal(Literal::Boolean(true)) => guards::is_set(field),
        Expr::Literal(Literal::Boolean(false)) => guards::is_set(field).negated(),
        _ => Truth::UNKNOWN,
    }
}

/// Of `contains(fromJSON('["a", "b"]'), item)`.
fn is_among(item: &Expr, list: &Expr) -> Truth {
    let Some(item) = field(item) else { return Truth::UNKNOWN };
    let choices: Option<Vec<String>> = match list {
        Expr::Call(Call { func: Function::FromJSON, args }) => {
            match args.first().map(|it| &it.inner) {
                Some(Expr::Literal(Literal::String(json))) => serde_json::from_str(json).ok(),
                _ => None,
            }
        }
        // No association is a part of a member's, so a string serves as a list.
        Expr::Literal(Literal::String(text)) if item.ends_with(".author_association") => {
            let words = text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
            Some(words.map(Into::into).collect())
        }
        _ => None,
    };
    let Some(choices) = choices else { return Truth::UNKNOWN };
    let tests = choices.iter().map(|choice| guards::equals_text(&item, &choice.to_lowercase()));
    tests.fold(Truth::FALSE, Truth::or)
}

/// The dotted name of a plain field, however it is spelled.
fn field(expr: &Expr) -> Option<String> {
    let Expr::Context(context) = expr else { return None };
    let Expr::Identifier(_) = context.parts.first()?.inner else { return None };
    Some(context.parts.iter().take(KEYS).map(|part| key(part)).collect::<Vec<_>>().join("."))
}

/// One part of a path, in lower case. A wildcard, a position and a computed key are `*`.
fn key(part: &Expr) -> String {
    match part {
        Expr::Identifier(name) => name.as_str().to_lowercase(),
        Expr::Index(index) => match &index.inner {
            Expr::Literal(Literal::String(name)) => name.to_lowercase(),
            _ => "*".into(),
        },
        _ => "*".into(),
    }
}
