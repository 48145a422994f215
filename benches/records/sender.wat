;; `send` has 1,000 records echoed so many times, and returns the last one's number plus the length of its name.
(component
    (import "bench:calls/records" (instance $records
        (type $record (record (field "id" u32) (field "name" string)))
        (export "item" (type $item (eq $record)))
        (export "echo" (func (param "items" (list $item)) (result (list $item))))))
    (core module $heap
        (memory (export "memory") 4)
        (global $free (mut i32) (i32.const 65536))
        (func (export "realloc") (param i32 i32 i32 i32) (result i32)
            (global.get $free)
            (global.set $free (i32.and (i32.add (i32.add (global.get $free) (local.get 3)) (i32.const 7)) (i32.const -8))))
        (func (export "reset") (global.set $free (i32.const 65536)))
        (data (i32.const 16) "Ada Lovelace, 12"))
    (core instance $heap (instantiate $heap))
    (core func $echo
        (canon lower (func $records "echo") (memory (core memory $heap "memory")) (realloc (core func $heap "realloc"))))
    (core module $code
        (import "heap" "memory" (memory 4))
        (import "heap" "reset" (func $reset))
        (import "records" "echo" (func $echo (param i32 i32 i32)))
        (func (export "send") (param $calls i32) (result i32) (local $id i32)
            (loop $fill
                (i32.store offset=64 (i32.mul (local.get $id) (i32.const 12)) (local.get $id))
                (i64.store offset=68 (i32.mul (local.get $id) (i32.const 12)) (i64.const 0x10_0000_0010))
                (br_if $fill (i32.lt_u (local.tee $id (i32.add (local.get $id) (i32.const 1))) (i32.const 1000))))
            (loop $send
                (call $reset)
                (call $echo (i32.const 64) (i32.const 1000) (i32.const 0))
                (br_if $send (local.tee $calls (i32.sub (local.get $calls) (i32.const 1)))))
            (i32.add (i32.load offset=11988 (i32.load (i32.const 0))) (i32.load offset=11996 (i32.load (i32.const 0))))))
    (core instance $code
        (instantiate $code (with "heap" (instance $heap)) (with "records" (instance (export "echo" (func $echo))))))
    (func (export "send") (param "calls" u32) (result u32) (canon lift (core func $code "send"))))
