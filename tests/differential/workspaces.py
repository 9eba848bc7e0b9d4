"""Generates pnpm workspaces, and the edits that people make without installing again."""

from random import Random

from registry import NAMES
from support import Json

# The files of a workspace, by path. JSON is YAML, so pnpm-workspace.yaml is written as JSON.
Files = dict[str, Json]

WORKSPACE = "pnpm-workspace.yaml"
PROJECTS = ["package.json", "packages/one/package.json", "packages/two/package.json"]
FOLDER = "vendor/local/package.json"
SECTIONS = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"]
RANGES = ["^1.0.0", "1.0.0", "~1.5.0", ">=1.2 <3", "2", "*", "1.0.0 || 2.x"]


def dependency(random: Random, path: str, section: str) -> tuple[str, str]:
    name, up = random.choice(NAMES), "../" * path.count("/")
    choices = [(name, random.choice(RANGES))] * 4 + [(name, "catalog:"), (name, "catalog:next")]
    if section != "peerDependencies":
        choices += [("local", f"{protocol}:{up}vendor/local") for protocol in ("file", "link")]
        choices += [("alias", f"npm:{name}@^1.0.0"), (name, "latest")]
        choices += [("leaf", "workspace:*"), ("leaf", "workspace:^1.0.0")]
    return random.choice(choices)


def override(random: Random) -> tuple[str, str]:
    parent = random.choice(["", "", "", "one>", "two@1>", "two@2>", "bee>"])
    selector = parent + random.choice(NAMES) + random.choice(["", "", "@1", "@<1.5.0", "@>=2"])
    # Other packages depend on `ant`, and pnpm 12 refuses to point those at a folder.
    local = [] if "ant" in selector else ["link:./vendor/local", "file:vendor/local"]
    return selector, random.choice([*RANGES[:3], "-", "catalog:", "npm:elk@2", *local])


def declare(random: Random, files: Files, path: str) -> str:
    section = random.choice(SECTIONS)
    name, specifier = dependency(random, path, section)
    files[path].setdefault(section, {})[name] = specifier
    return f"set {name} to {specifier} in {section} of {path}"


def settings(random: Random, files: Files) -> Json:
    """Either of the places for overrides."""
    manifest = files["package.json"]
    return manifest.setdefault("pnpm", {}) if random.random() < 0.3 else files[WORKSPACE]


def generate(random: Random, version: str) -> Files:
    paths = [*PROJECTS, "packages/leaf/package.json", FOLDER]
    names = ["root", "one", "two", "leaf", "local"]
    files: Files = {p: {"name": n, "version": "1.0.0"} for p, n in zip(paths, names, strict=True)}
    files["package.json"]["packageManager"] = f"pnpm@{version}"
    files[FOLDER]["dependencies"] = {random.choice(NAMES[2:]): random.choice(RANGES)}
    files[WORKSPACE] = {
        "packages": [random.choice(["packages/*", "./packages/**", "packages/*/"]), "!**/skip"],
        "catalog": {name: random.choice(RANGES) for name in NAMES},
        "catalogs": {"next": dict.fromkeys(NAMES, "^2.0.0")},
        # The local registry has no pnpm to lock.
        "pmOnFail": "ignore",
        "autoInstallPeers": random.random() < 0.7,
        "excludeLinksFromLockfile": random.random() < 0.2,
    }
    for _ in range(12):
        declare(random, files, random.choice(PROJECTS))
    for _ in range(random.choice([0, 1, 2, 4])):
        settings(random, files).setdefault("overrides", {}).update([override(random)])
    if random.random() < 0.2:
        settings(random, files)["ignoredOptionalDependencies"] = ["d*", "elk"]
    return files


def edit(random: Random, files: Files) -> str:
    """Makes one change, which may or may not outdate the lockfile, and describes it."""
    path, name = random.choice(PROJECTS), random.choice(NAMES)
    declared = [(section, key) for section in SECTIONS for key in files[path].get(section, {})]
    match random.choice(
        ["declare", "remove", "move", "copy"] * 2
        + ["catalog", "member"] * 2
        + ["override", "switch", "meta", "directory", "delete", "release", "folder"]
    ):
        case "remove" | "move" | "copy" as how if declared:
            (section, key), other = random.choice(declared), random.choice(SECTIONS[:3])
            specifier = files[path][section][key]
            if how != "copy":
                del files[path][section][key]
            if how != "remove":
                files[path].setdefault(other, {})[key] = specifier
            return f"{how} {key}@{specifier} from {section} (to {other}) in {path}"
        case "catalog":
            files[WORKSPACE]["catalog"][name] = random.choice(RANGES)
            return f"change {name} in the catalog"
        case "member":
            folder = random.choice(["new", "skip", ".hidden", "one/nested", "one/node_modules/x"])
            needs = random.choice([{}, {name: "1"}, {name: "1"}])
            files[f"packages/{folder}/package.json"] = {"name": "new", "dependencies": needs}
            return f"add the project {folder}, which needs {needs}"
        case "override":
            selector, value = override(random)
            settings(random, files).setdefault("overrides", {})[selector] = value
            return f"override {selector} with {value}"
        case "switch":
            key = random.choice(["autoInstallPeers", "excludeLinksFromLockfile"])
            if random.random() < 0.5:
                del files[WORKSPACE][key]
                return f"unset {key}"
            files[WORKSPACE][key] = not files[WORKSPACE][key]
            return f"switch {key}"
        case "delete":
            del files[PROJECTS[-1]]
            return f"delete {PROJECTS[-1]}"
        case "release":
            key, value = random.choice([("version", "1.1.0"), ("version", "2.0.0"), ("name", "x")])
            files["packages/leaf/package.json"][key] = value
            return f"set the {key} of leaf to {value}"
        case "folder":
            files[FOLDER]["dependencies"][name] = random.choice(RANGES)
            return f"make the folder need {name}@{files[FOLDER]['dependencies'][name]}"
        case "meta":
            files[path]["dependenciesMeta"] = {"leaf": {"injected": True}}
            return f"inject leaf into {path}"
        case "directory":
            files[path]["publishConfig"] = {"directory": "dist"}
            return f"publish {path} from dist"
        case _:
            return declare(random, files, path)
