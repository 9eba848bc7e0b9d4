use assize_kernel::FileKind;

use super::POLICY;
use crate::policy::fixture::Subject;

const CI: &str = ".github/workflows/ci.yml";
const TARGET: &str = "pull_request_target";
const HEAD: &str = "- {uses: actions/checkout@v4, with: {ref: '${{ PR.head.sha }}'}}";

fn spelled(text: &str) -> String {
    text.replace("PR.", "github.event.pull_request.").replace("RUN.", "github.event.workflow_run.")
}

/// A workflow whose one job starts on line 4.
fn workflow(on: &str, job: &str) -> String {
    spelled(&format!("on: {on}\njobs:\n  test:\n    {}\n", job.replace('\n', "\n    ")))
}

fn outcome(on: &str, job: &str) -> String {
    let outcome = Subject::of(CI, workflow(on, job)).outcome(&POLICY);
    outcome.replace("template-injection", "text").replace("untrusted-checkout", "code")
}

fn expanded(on: &str, expression: &str) -> String {
    outcome(on, &format!("steps:\n- run: |\n    echo ${{{{ {expression} }}}}"))
}

#[test]
fn an_outsiders_text_is_found_in_any_spelling() {
    for expression in [
        "PR.title",
        "GitHub.Event.Pull_Request.BODY",
        "github['event']['pull_request'].head['REF']",
        "github.event.*.title",
        "github.event[env.KIND].title",
        "github.head_ref || 'main'",
        "PR.draft && PR.title || ''",
        "(github.event.issue || github.event.pull_request).title",
        "format('}}{0}', PR.title)",
        "join(github.event.pull_request.*)",
        "join(PR.labels.*.name, PR.title)",
        "toJSON(github)",
        "toJson(PR.head)",
        "fromJSON(PR.body).version",
        "fromJSON(toJSON(github.event)).pull_request.title",
        "case(PR.draft, 'x', PR.title)",
    ] {
        assert_eq!(expanded(TARGET, expression), "text:6", "{expression}");
    }
}

#[test]
fn harmless_values_are_not_findings() {
    for expression in [
        "PR.number",
        "PR.head.sha",
        "PR.user.login",
        "PR.head.repo.full_name",
        "PR.base.ref",
        "github.event",
        "toJSON(PR.labels)",
        "fromJSON(toJSON(github.event)).number",
        "PR.title == 'x'",
        "!PR.title",
        "PR.title && 'x'",
        "contains(PR.title, 'x')",
        "case(PR.title == 'x', 'a', 'b')",
        "github.event_name == 'push' && PR.title",
        "'${{ PR.title }}'",
        "inputs.name",
    ] {
        assert_eq!(expanded(TARGET, expression), "", "{expression}");
    }
}

#[test]
fn a_field_counts_only_under_an_event_that_carries_it() {
    for (on, field) in [
        ("issues", "github.event.issue.title"),
        ("[fork, issue_comment]", "github.event.comment.body"),
        ("{discussion: {types: created}}", "github.event.discussion.body"),
        ("pull_request", "github.head_ref"),
        ("pull_request_review", "github.event.review.body"),
        ("push", "github.event.commits[0].author.name"),
        ("push", "join(github.event.commits.*.message)"),
        ("gollum", "github.event.pages[0].page_name"),
        ("workflow_run", "RUN.head_branch"),
    ] {
        assert_eq!(expanded(on, field), "text:6", "{field}");
        assert_eq!(expanded("workflow_call", field), "text:6", "{field}");
        assert_eq!(expanded("schedule", field), "", "{field}");
    }
}

#[test]
fn text_is_followed_to_each_script() {
    let env = "env:\n  T: ${{ PR.title }}\nsteps:\n";
    for (steps, expected) in [
        ("- run: echo \"$T\"", ""),
        ("- run: echo ${{ env.t }}", "text:7"),
        ("- run: echo ${{ toJSON(env) }}", "text:7"),
        ("- run: echo ${{ env.T }}\n  env: {T: x}", ""),
        (
            "- run: echo ${{ env.U }}\n  env: {U: '${{ env.T }}'}\n- run: echo ${{ env.U }}",
            "text:7",
        ),
        (
            "- run: | # ${{ x }}\n    é\n    ${{ 1 }} ${{ env.T }}\n\n    ${{\n    env.T }}",
            "text:9 text:11",
        ),
        ("- run: \"\\x24{{ env.T }}\"", "text:7"),
        ("- uses: Actions/GitHub-Script@v7\n  with:\n    Script: f('${{ env.T }}')", "text:9"),
        ("- uses: mikefarah/yq@v4\n  with:\n    cmd: ${{ env.T }}", "text:9"),
        ("- uses: o/r@v1\n  with:\n    title: ${{ env.T }}", ""),
        ("- run: echo \"U=$T\" >> $GITHUB_ENV\n- run: ${{ env.U }}", "text:8"),
        ("- run: echo \"U=$(wc -c <<< $T)\" >> $GITHUB_ENV\n- run: ${{ env.U }}", ""),
        (
            "- id: a\n  run: |\n    V=${T}\n    {\n    echo n=1\n    echo 'b<<E'\n    echo \"$V\"\n    \
             } >> $GITHUB_OUTPUT\n- run: ${{ steps.a.outputs.n }}\n- run: ${{ steps.a.outputs.b }}",
            "text:16",
        ),
        (
            "- run: ${{ matrix.a }}\n- run: ${{ matrix.b }}\nstrategy:\n  matrix:\n    a: [x]\n    include:\n    - b: ${{ PR.body }}",
            "text:8",
        ),
        ("- run: ${{ PR.title", "gap"),
        ("- run: ${{ PR.title + 1 }}", "gap"),
        ("- run: [x]", "gap"),
        ("- uses: actions/github-script@v7\n  with: ${{ fromJSON(env.T) }}", "gap"),
    ] {
        assert_eq!(outcome(TARGET, &format!("{env}{steps}")), expected, "{steps}");
    }
}

#[test]
fn outputs_and_guards_reach_the_jobs_that_need_them() {
    let text = "on: pull_request_target\njobs:\n  b:\n    needs: A\n    if: WHEN\n    steps:\n    \
        - run: ${{ needs.a.outputs.t }} ${{ join(needs.*.result) }}\n    \
        - run: ${{ github.head_ref }}\n  \
        a:\n    if: '!PR.head.repo.fork'\n    outputs:\n      t: ${{ PR.title }}";
    let outcome = |when| Subject::of(CI, spelled(text).replace("WHEN", when)).outcome(&POLICY);
    assert_eq!(outcome("true"), "template-injection:7");
    assert_eq!(outcome("always()"), "template-injection:7 template-injection:8");
}

#[test]
fn a_checkout_counts_once_something_runs_it() {
    let checkout = |with: &str| format!("- {{uses: actions/checkout@v4, with: {{{with}}}}}");
    let aside = checkout("ref: '${{ PR.head.sha }}', path: pr");
    let by_number = checkout("ref: 'refs/pull/${{ github.event.issue.number }}/merge'");
    let fetch = "- run: git fetch origin pull/${{ github.event.number }}/head:change";
    for (on, first, then, expected) in [
        (TARGET, HEAD, "- run: npm ci", "code:5"),
        (TARGET, HEAD, "- run: echo \"$(./version)\"", "code:5"),
        (TARGET, HEAD, "- uses: ./build", "code:5"),
        (TARGET, HEAD, "- uses: docker/build-push-action@v6", "code:5"),
        (TARGET, HEAD, "- uses: actions/labeler@v5", ""),
        (TARGET, HEAD, "- run: git diff main | grep 'a; b' 2>&1", ""),
        (TARGET, HEAD, "- uses: actions/checkout@v4\n- run: make", ""),
        (TARGET, "- run: make", HEAD, ""),
        ("pull_request", HEAD, "- run: make", ""),
        ("workflow_call", HEAD, "- run: make", ""),
        ("{pull_request_target: {types: [labeled]}}", HEAD, "- run: make", ""),
        (TARGET, &checkout("ref: '${{ PR.base.sha }}'"), "- run: make", ""),
        (TARGET, &checkout("repository: '${{ PR.head.repo.full_name }}'"), "- run: make", "code:5"),
        (TARGET, &aside, "- run: make", ""),
        (TARGET, &aside, "- run: make -C pr", "code:5"),
        (TARGET, &aside, "- {run: make, working-directory: ./pr}", "code:5"),
        ("workflow_run", &checkout("ref: '${{ RUN.head_sha }}'"), "- run: make", "code:5"),
        ("issue_comment", &by_number, "- run: make", "code:5"),
        ("issue_comment", "- run: gh pr checkout $N && make", "", "code:5"),
        (TARGET, fetch, "- run: git checkout change\n- run: make", "code:6"),
        (TARGET, fetch, "- run: git merge FETCH_HEAD; make", "code:6"),
        (TARGET, fetch, "- run: git checkout main; make", ""),
    ] {
        assert_eq!(outcome(on, &format!("steps:\n{first}\n{then}")), expected, "{first} {then}");
    }
}

fn step(script: &str) -> String {
    format!("- run: |\n    {}", script.replace('\n', "\n    "))
}

fn is_run_by(steps: &str) -> bool {
    let outcome = outcome(TARGET, &format!("steps:\n{HEAD}\n{steps}"));
    assert!(matches!(&*outcome, "" | "code:5"), "{steps}: {outcome}");
    !outcome.is_empty()
}

#[test]
fn an_action_counts_if_it_loads_from_the_tree() {
    let script = |code| format!("- uses: actions/github-script@v7\n  with:\n    script: {code}");
    for code in ["require(root + '/x')", "require('a' + b)", "import(`${d}/x`)", "require('/w/x')"]
    {
        assert!(is_run_by(&script(code)), "{code}");
    }
    for code in ["require('fs')", "await import( \"node:path\" )", "require('@actions/core')"] {
        assert!(!is_run_by(&script(code)), "{code}");
    }
    assert!(is_run_by("- uses: super-linter/super-linter/slim@v7"));
    assert!(is_run_by("- uses: oxsecurity/megalinter/flavors/go@v8"));
}

#[test]
fn a_copy_outlives_the_next_checkout() {
    for copy in ["cp -a src ../kept", "mv src ../kept", "rsync -a src/ ../kept"] {
        let steps = format!("- run: {copy}\n- uses: actions/checkout@v4");
        assert!(!is_run_by(&steps), "{copy}");
        assert!(is_run_by(&format!("{steps}\n- run: ../kept/build")), "{copy}");
    }
}

#[test]
fn some_commands_run_code_only_with_certain_arguments() {
    for script in ["sed -i -e 's/old/new/g' notes", "sed -n '$p' notes", "find docs -type f"] {
        assert!(!is_run_by(&step(script)), "{script}");
    }
    for script in [
        "sed -nf edits notes",
        "sed --file=edits notes",
        "sed 's/^/x/ge' notes",
        "sed 1e notes",
        "sed \"$(cat edits)\" notes",
        "find . -execdir make ';'",
        "find $(pwd) -exec make ';'",
        "rsync -e ./tunnel a b:",
    ] {
        assert!(is_run_by(&step(script)), "{script}");
    }
}

#[test]
fn a_here_document_is_data_unless_a_shell_reads_it() {
    for script in [
        "cat <<END\nAll is well (really)\nrun \\`make\\` next\nEND",
        "tee note <<- 'END'\n$(make)\nEND",
        "gh pr comment -b \"$(cat <<'END'\nWell done\nEND\n)\"",
    ] {
        assert!(!is_run_by(&step(script)), "{script}");
    }
    for script in [
        "cat <<END\nwords\nEND\nmake",
        "cat <<END\n# it's $(./version)\nEND",
        "cat <<END\n`./version`\nEND",
        "cat <<END\nmake",
        "echo 'a <<END'\nmake\ncat <<END\nEND",
        "cat <<< END\nmake\ncat <<END\nEND",
    ] {
        assert!(is_run_by(&step(script)), "{script}");
    }
    let fed = step("cat <<END | bash\ngh pr checkout 1\nmake\nEND");
    assert!(outcome(TARGET, &format!("steps:\n{fed}")).starts_with("code:"));
}

#[test]
fn a_folder_is_named_only_where_a_path_may_stand() {
    let aside = HEAD.replace("'}}", "', path: pr}}");
    for (script, expected) in [
        ("gh pr edit 7", ""),
        ("N=$(gh pr list)", ""),
        ("# the pr\necho a fine pr", ""),
        ("gh pr edit 7; cd pr", "code:5"),
        ("echo pr >> $GITHUB_PATH", "code:5"),
        ("D=pr", "code:5"),
    ] {
        let steps = format!("steps:\n{aside}\n{}\n- run: make", step(script));
        assert_eq!(outcome(TARGET, &steps), expected, "{script}");
    }
}

#[test]
fn text_survives_a_substitution_that_only_relays_it() {
    for (value, expected) in [
        ("$(printf %s \"$T\" | tail -n 2 | cut -c 1-80)", "text:9"),
        ("$(echo \"$(cat <<< $T)\")", "text:9"),
        ("`echo $T`", "text:9"),
        ("$(date) $T", "text:9"),
        ("$(echo \"$T\" | sha256sum)", ""),
        ("$(tr -d ')' <<< $T) $(echo x)", ""),
    ] {
        let export = step(&format!("echo \"U={value}\" >> $GITHUB_ENV"));
        let job =
            format!("env:\n  T: ${{{{ PR.title }}}}\nsteps:\n{export}\n- run: ${{{{ env.U }}}}");
        assert_eq!(outcome(TARGET, &job), expected, "{value}");
    }
}

#[test]
fn only_a_guard_that_holds_hides_a_checkout() {
    let steps = HEAD.replace("head.sha", "head.sha || RUN.head_sha") + "\n- run: make";
    for (on, condition, expected) in [
        (TARGET, "PR.head.repo.full_name == github.repository", ""),
        (TARGET, "${{ PR.head.repo.fork == false && PR.draft }}", ""),
        (TARGET, "github.event_name != 'pull_request_target'", ""),
        (TARGET, "contains(fromJSON('[\"OWNER\", \"MEMBER\"]'), PR.author_association)", ""),
        (TARGET, "PR.merged", ""),
        ("workflow_run", "RUN.event == 'push'", ""),
        (TARGET, "PR.head.repo.full_name != github.repository", "code:6"),
        (TARGET, "PR.head.repo.full_name == github.repository || PR.draft", "code:6"),
        (TARGET, "PR.head.repo.name == github.event.repository.name", "code:6"),
        (TARGET, "${{ PR.merged }} && true", "code:6"),
        (TARGET, "github.actor == 'dependabot[bot]'", "code:6"),
        (TARGET, "contains(PR.labels.*.name, 'safe')", "code:6"),
        ("workflow_run", "RUN.head_branch == 'main'", "code:6"),
        ("workflow_run", "PR.head.repo.fork == false", "code:6"),
    ] {
        assert_eq!(
            outcome(on, &format!("if: {condition}\nsteps:\n{steps}")),
            expected,
            "{condition}"
        );
    }
}

#[test]
fn calls_carry_text_and_privilege() {
    let inner = "steps:\n- uses: ./a/\n  with: {t: '${{ inputs.title }}'}\n";
    let inner = workflow("workflow_call", &format!("{inner}{HEAD}\n- run: make"));
    let action = "runs:\n  steps:\n  - run: ${{ inputs.other }}\n  - run: ${{ inputs.T }}";
    let outcome = |on| {
        let caller = "uses: ./.github/workflows/in.yml\nwith: {title: '${{ PR.title }}'}";
        Subject::of(CI, workflow(on, caller))
            .with(".github/workflows/in.yml", FileKind::File, &inner)
            .with("a/action.yml", FileKind::File, action)
            .outcome(&POLICY)
    };
    assert_eq!(outcome("push"), "");
    assert_eq!(outcome("pull_request"), "template-injection:4");
    assert_eq!(outcome(TARGET), "untrusted-checkout:7 template-injection:4");
}

#[test]
fn a_broken_action_is_a_gap_only_if_it_is_called() {
    for (folder, expected) in [("a", "gap"), ("b", "")] {
        let subject = Subject::of(CI, workflow("push", "steps: [{uses: ./a}]"));
        let subject = subject.with(&format!("{folder}/action.yml"), FileKind::File, "[");
        assert_eq!(subject.outcome(&POLICY), expected);
    }
}

#[test]
fn a_long_expression_is_read_or_refused() {
    let chain = |operators| format!("PR.title{}", " || a".repeat(operators));
    assert_eq!(expanded(TARGET, &chain(500)), "text:6");
    assert_eq!(expanded(TARGET, &chain(501)), "gap");
    assert_eq!(expanded(TARGET, &"(".repeat(9999)), "gap");
}

#[test]
fn every_cut_of_a_workflow_has_anchors_inside_it() {
    let steps = format!("steps:\n{HEAD}\n- run: 'é ${{{{ PR.body || ''é'' }}}} é=$é ${{é}} $(\"é'");
    let text = workflow(TARGET, &steps);
    for end in 0..=text.len() {
        for finding in Subject::of(CI, &text.as_bytes()[..end]).examine(&POLICY).findings {
            assert!(!finding.anchor.1.is_empty() && finding.anchor.1.end <= end as u64, "{end}");
        }
    }
}
