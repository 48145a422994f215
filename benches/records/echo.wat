;; Gives back the records that it is given. Its allocator costs next to nothing, so that only the link is measured.
(component
    (core module $code
        (memory (export "memory") 4)
        (global $free (mut i32) (i32.const 65536))
        (func (export "realloc") (param i32 i32 i32 i32) (result i32)
            (global.get $free)
            (global.set $free (i32.and (i32.add (i32.add (global.get $free) (local.get 3)) (i32.const 7)) (i32.const -8))))
        (func (export "echo") (param i32 i32) (result i32)
            (i32.store (i32.const 0) (local.get 0))
            (i32.store (i32.const 4) (local.get 1))
            (global.set $free (i32.const 65536))
            (i32.const 0)))
    (core instance $code (instantiate $code))
    (type $item (record (field "id" u32) (field "name" string)))
    (func $echo (param "items" (list $item)) (result (list $item))
        (canon lift (core func $code "echo") (memory (core memory $code "memory")) (realloc (core func $code "realloc"))))
    (instance $records (export "item" (type $item)) (export "echo" (func $echo)))
    (export "bench:calls/records" (instance $records)))
