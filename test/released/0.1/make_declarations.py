"""How programs/library/declarations.cpp was made, with clang 14. It is a record: that file is never made again.

Usage: python make_declarations.py RELEASED_SOURCE/include | clang-format > programs/library/declarations.cpp
"""

import json
import re
import subprocess
import sys
from pathlib import Path

INCLUDE = Path(sys.argv[1])
HEADERS = "".join(f"#include <{path.relative_to(INCLUDE)}>\n" for path in sorted(INCLUDE.rglob("*.h")))
OPENING = """\
// Uses each public declaration of release 0.1 that is not a template, with its exact type. Nothing here is run, but
// all of it is linked. Each USE_ struct derives from the type that it uses, to see the names that its members see.
{}
namespace {{

template <typename T>
void Use(std::type_identity_t<T> value) {{
  static volatile T sink;
  sink = value;
  static_cast<void>(sink);
}}

template <typename T>
T Any() {{
  throw 0;
}}

}}  // namespace
"""


def namespaces():
    command = ["clang++", "-std=c++20", "-fsyntax-only", f"-I{INCLUDE}", "-xc++", "-"]
    command += ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=air"]
    text = subprocess.run(command, input=HEADERS, capture_output=True, text=True, check=True).stdout
    nodes = (json.loads(part) for part in re.findall(r"^\{$.*?^\}$", text, re.M | re.S))
    return [node for node in nodes if node["kind"] == "NamespaceDecl"]


def type_of(node):
    return re.sub(r"\bair::(?=[A-Z])|(?<=\))( noexcept)", "", node["type"]["qualType"]).replace("air::", "::air::")


def children(node, kind):
    return [child for child in node.get("inner", []) if child.get("kind") == kind]


def calls(callee, function):
    """With each number of default arguments left out."""
    parameters = children(function, "ParmVarDecl")
    arguments = [f"Any<{type_of(parameter)}>()" for parameter in parameters]
    counts = [i for i, parameter in enumerate(parameters) if "init" in parameter]
    counts += [len(parameters)] * (function["kind"] == "CXXConstructorDecl")
    return [f"static_cast<void>({callee}({', '.join(arguments[:count])}));" for count in counts]


def uses(node, owner, nested):
    kind, name = node["kind"], node.get("name", "")
    scope = f"{owner}::" * bool(owner)
    if node.get("isImplicit") or node.get("explicitlyDeleted") or name.startswith(("_", "~")):
        return []
    if kind == "CXXConstructorDecl":
        return calls(owner, node)
    if kind in ("FunctionDecl", "CXXMethodDecl", "CXXConversionDecl"):
        is_member = kind != "FunctionDecl" and node.get("storageClass") != "static"
        pointer = f"std::type_identity_t<{type_of(node)}> {scope * is_member}*"
        if "noexcept" in node["type"]["qualType"] or node.get("explicitlyDefaulted"):
            return [f"static_cast<void>(Any<{owner}&>().{name}(Any<{type_of(children(node, 'ParmVarDecl')[0])}>()));"]
        callee = f"Any<{owner}&>().{name}" if is_member else scope + name
        return [f"Use<{pointer}>(&{scope}{name});", *calls(callee, node)]
    if kind == "FieldDecl":
        return [f"static_assert(std::is_same_v<decltype({scope}{name}), {type_of(node)}>);"]
    if kind == "VarDecl":
        return [f"[[maybe_unused]] constexpr auto {name.lower()} = {scope}{name};"]
    if kind == "TypeAliasDecl":
        return [f"static_assert(std::is_same_v<{scope}{name}, {type_of(node).replace('struct ', '')}>);"]
    if kind == "EnumDecl":
        names = ", ".join(f"{scope}{name}::{item['name']}" for item in children(node, "EnumConstantDecl"))
        return [f"for (const auto value : {{{names}}}) Use<{scope}{name}>(value);"]
    if kind == "CXXRecordDecl" and node.get("completeDefinition"):
        nested.append(record(node, scope + name, nested))
    return []


def record(node, name, nested):
    lines, is_public = [], node["tagUsed"] != "class"
    for member in node["inner"]:
        if member["kind"] == "AccessSpecDecl":
            is_public = member["access"] == "public"
        elif is_public:
            lines += uses(member, name, nested)
    fields = [field["name"] for field in children(node, "FieldDecl")]
    if node["definitionData"].get("isAggregate") and node["tagUsed"] == "struct" and fields and fields[0][0] != "_":
        given = [f"Any<decltype({name}::{field})>()" for field in fields]
        bases = ["{}"] * len(node.get("bases", []))
        lines.append(f"static_cast<void>({name}{{{', '.join(bases + given)}}});")
        named = ", ".join(f".{field} = {value}" for field, value in zip(fields, given, strict=True))
        lines += [] if bases else [f"static_cast<void>({name}{{{named}}});"]
    if not lines:
        return ""
    user, base = f"USE_{name.replace('::', '_')}", f" : {name}" * (node["tagUsed"] != "union")
    return f"struct {user}{base} {{ static void All(); }};\nvoid {user}::All() {{\n" + "\n".join(lines) + "\n}\n"


def collect(node, path, found):
    lines, records = found.setdefault(path, ([], []))
    for child in node.get("inner", []):
        if child["kind"] == "NamespaceDecl":
            collect(child, f"{path}::{child['name']}", found)
        else:
            lines += uses(child, "", records)


if __name__ == "__main__":
    print(OPENING.format(HEADERS))
    found = {}
    for namespace in namespaces():
        collect(namespace, "air", found)
    for path, (lines, records) in found.items():
        print(f"namespace {path} {{\n", *records, "void Use_namespace() {", *lines, "}\n\n}\n", sep="\n")
