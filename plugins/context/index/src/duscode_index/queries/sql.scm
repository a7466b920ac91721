(create_table (object_reference name: (_) @name)) @definition.table
(create_view (object_reference name: (_) @name)) @definition.view
(create_materialized_view (object_reference name: (_) @name)) @definition.view
(create_function (keyword_function) . (object_reference name: (_) @name)) @definition.function
(create_type (object_reference name: (_) @name)) @definition.type
(create_index column: (_) @name) @definition.index
(create_trigger (keyword_trigger) . (object_reference name: (_) @name)) @definition.trigger
(create_sequence (object_reference name: (_) @name)) @definition.sequence
