(function_declaration name: (_) @name) @definition.function
(generator_function_declaration name: (_) @name) @definition.function
(class_declaration name: (_) @name) @definition.class
(class name: (_) @name) @definition.class
(method_definition name: [(property_identifier) (private_property_identifier)] @name) @definition.method
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression) (generator_function)]) @definition.function
(assignment_expression
  left: [(identifier) @name (member_expression property: (_) @name)]
  right: [(arrow_function) (function_expression)]) @definition.function
(pair key: (property_identifier) @name value: [(arrow_function) (function_expression)]) @definition.method
(function_expression name: (_) @name) @definition.function
(program (lexical_declaration (variable_declarator name: (identifier) @name) @definition.constant))
(program (variable_declaration (variable_declarator name: (identifier) @name) @definition.constant))
(export_statement declaration: (_ (variable_declarator name: (identifier) @name) @definition.constant))
(import_statement source: (string (string_fragment) @import))
(import_statement (import_clause (named_imports (import_specifier name: (_) @member))) source: (string (string_fragment) @import))
(export_statement (export_clause (export_specifier name: (_) @member)) source: (string (string_fragment) @import))
(export_statement "*" @member source: (string (string_fragment) @import))
(export_statement source: (string (string_fragment) @import))
(call_expression function: (import) arguments: (arguments . (string (string_fragment) @import)))
(call_expression function: (identifier) @_called arguments: (arguments . (string (string_fragment) @import)) (#eq? @_called "require"))
