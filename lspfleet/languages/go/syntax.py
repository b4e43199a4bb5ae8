"""How tree-sitter's grammar for Go names its nodes."""

from lspfleet.workers.check.syntax import SyntaxReader

SYNTAX = SyntaxReader(
    "tree_sitter_go",
    comments=("comment",),
    strings=("interpreted_string_literal", "raw_string_literal", "rune_literal"),
    declarations=(
        "const_spec",
        "field_declaration",
        "function_declaration",
        "method_declaration",
        "method_elem",
        "type_alias",
        "type_spec",
        "var_spec",
    ),
    functions=("function_declaration", "method_declaration", "func_literal"),
    opaque=("parameter_list", "literal_value"),
)
