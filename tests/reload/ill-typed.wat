;; A provider of `things` whose only function takes a number where its callers pass a string.
(component
  (core module $m (func (export "run") (param i32) (result i32) (local.get 0)))
  (core instance $i (instantiate $m))
  (func $run (param "script" u32) (result u32) (canon lift (core func $i "run")))
  (instance $things (export "run" (func $run)))
  (export "test:scripted/things@1.0.0" (instance $things)))
