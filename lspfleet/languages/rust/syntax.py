"""How tree-sitter's grammar for Rust names its nodes."""

from lspfleet.workers.check.syntax import SyntaxReader

SYNTAX = SyntaxReader(
    "tree_sitter_rust",
    comments=("line_comment", "block_comment"),
    strings=("string_literal", "raw_string_literal", "char_literal"),
    declarations=(
        "associated_type",
        "const_item",
        "enum_item",
        "enum_variant",
        "field_declaration",
        "function_item",
        "function_signature_item",
        "macro_definition",
        "static_item",
        "struct_item",
        "trait_item",
        "type_item",
        "union_item",
        "use_declaration",
    ),
    functions=("function_item",),
    opaque=("parameters", "macro_rule"),
    attributes=("attribute_item", "inner_attribute_item"),
    wrappers=("use_list",),
    macro_bodies=("token_tree",),
)
