(function_declaration name: (_) @name) @definition.function
(method_declaration
  receiver: (parameter_list (parameter_declaration type: [
    (type_identifier) @owner
    (generic_type type: (_) @owner)
    (pointer_type [(type_identifier) @owner (generic_type type: (_) @owner)])]))
  name: (_) @name) @definition.method
(method_elem name: (_) @name) @definition.method
(type_spec name: (_) @name) @definition.type
(type_alias name: (_) @name) @definition.type
(const_spec (identifier) @name) @definition.constant
(var_spec (identifier) @name) @definition.constant
(import_spec path: (_) @import)
(package_clause (package_identifier) @package)
