(function_item name: (_) @name) @definition.function
(function_signature_item name: (_) @name) @definition.function
(struct_item name: (_) @name) @definition.struct
(union_item name: (_) @name) @definition.struct
(enum_item name: (_) @name) @definition.enum
(trait_item name: (_) @name) @definition.interface
(type_item name: (_) @name) @definition.type
(associated_type name: (_) @name) @definition.type
(const_item name: (_) @name) @definition.constant
(static_item name: (_) @name) @definition.constant
(macro_definition name: (_) @name) @definition.macro
(mod_item name: (_) @name) @definition.module
(impl_item type: [(generic_type type: (_) @name) (reference_type type: (_) @name) (type_identifier) @name (scoped_type_identifier name: (_) @name) (primitive_type) @name]) @scope
(mod_item name: (_) @import !body)
(use_declaration argument: (_) @import)
(call_expression function: (scoped_identifier path: (scoped_identifier) @import))
