(class_declaration "interface" name: (_) @name) @definition.interface
(class_declaration name: (_) @name) @definition.class
(object_declaration name: (_) @name) @definition.class
(function_declaration name: (_) @name) @definition.function
(type_alias type: (identifier) @name) @definition.type
(source_file (property_declaration (variable_declaration (identifier) @name)) @definition.constant)
(property_declaration (modifiers (property_modifier)) (variable_declaration (identifier) @name)) @definition.constant
(import (qualified_identifier) @import)
(package_header (qualified_identifier) @package)
