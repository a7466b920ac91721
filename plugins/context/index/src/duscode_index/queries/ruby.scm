(class name: [(constant) @name (scope_resolution name: (_) @name)]) @definition.class
(module name: [(constant) @name (scope_resolution name: (_) @name)]) @definition.module
(method name: (_) @name) @definition.function
(singleton_method name: (_) @name) @definition.method
(alias name: (_) @name) @definition.function
(call method: (identifier) @_called arguments: (argument_list . (simple_symbol) @name) (#eq? @_called "alias_method")) @definition.function
(assignment left: (constant) @name) @definition.constant
(call
  method: (identifier) @_called
  arguments: (argument_list (string . (string_content) @import .))
  (#any-of? @_called "require" "load" "autoload"))
(call
  method: (identifier) @_called
  arguments: (argument_list (string . (string_content) @import.relative .))
  (#eq? @_called "require_relative"))
