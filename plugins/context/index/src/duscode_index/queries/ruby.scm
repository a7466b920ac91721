(class name: [(constant) @name (scope_resolution name: (_) @name)]) @definition.class
(module name: [(constant) @name (scope_resolution name: (_) @name)]) @definition.module
(method name: (_) @name) @definition.function
(singleton_method name: (_) @name) @definition.method
(assignment left: (constant) @name) @definition.constant
(call
  method: (identifier) @_called
  arguments: (argument_list (string . (string_content) @import .))
  (#any-of? @_called "require" "load" "autoload"))
(call
  method: (identifier) @_called
  arguments: (argument_list (string . (string_content) @import.relative .))
  (#eq? @_called "require_relative"))
