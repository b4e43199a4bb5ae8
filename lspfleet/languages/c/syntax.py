"""How tree-sitter's grammar for C++ names its nodes."""

from lspfleet.workers.check.syntax import SyntaxReader

# It reads C too.
SYNTAX = SyntaxReader(
    "tree_sitter_cpp",
    comments=("comment",),
    strings=("string_literal", "raw_string_literal", "char_literal"),
    declarations=(
        "alias_declaration",
        "class_specifier",
        "concept_definition",
        "declaration",
        "enum_specifier",
        "enumerator",
        "field_declaration",
        "function_definition",
        "preproc_def",
        "preproc_function_def",
        "struct_specifier",
        "type_definition",
        "union_specifier",
        # Macros around a declaration can leave the parser with nothing but this.
        "function_declarator",
    ),
    functions=("function_definition",),
    opaque=("parameter_list", "initializer_list"),
    wrappers=("reference_declarator", "parenthesized_declarator"),
)
