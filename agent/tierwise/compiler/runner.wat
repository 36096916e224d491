;; The part of every module that is no kernel. `module.py` fills in what stands in braces.
;;
;; A table has one entry for each call: how many calls of the run must be done before it may begin,
;; the number of its kernel, and the kernel's arguments. Each thread takes the next entry that is
;; free, so a run never waits for a thread that is slow to wake.
(module
  (import "tierwise" "memory" (memory {pages} {pages} shared))
  (@custom "tierwise" "{description}")
  (data (i32.const {data_at}) "{data}")
  (type $kernel (func (param i32)))
  (table funcref (elem {kernel_names}))

  ;; The addresses of the threads' counters.
  (global $taken i32 (i32.const 0))
  (global $done i32 (i32.const 64))
  (global $runs i32 (i32.const 128))

  (func $entry (param $index i32) (result i32)
    (i32.add (i32.const {table_at}) (i32.mul (local.get $index) (i32.const {entry_bytes}))))

  (func $call (param $entry i32)
    (call_indirect (type $kernel)
      (i32.add (local.get $entry) (i32.const 8))
      (i32.load offset=4 (local.get $entry))))

  ;; The table begins with the calls of a run, and ends with those of the set-up.
  (func $calls (export "calls") (param $index i32) (param $end i32)
    (loop $next
      (if (i32.lt_u (local.get $index) (local.get $end))
        (then
          (call $call (call $entry (local.get $index)))
          (local.set $index (i32.add (local.get $index) (i32.const 1)))
          (br $next)))))

  ;; The others are nearly always about to finish. If one has lost its core, this one takes naps.
  (func $await (param $count i32) (local $seen i32) (local $looks i32)
    (loop $look
      (local.set $seen (i32.atomic.load (global.get $done)))
      (br_if 1 (i32.ge_u (local.get $seen) (local.get $count)))
      (local.set $looks (i32.add (local.get $looks) (i32.const 1)))
      (if (i32.gt_u (local.get $looks) (i32.const 200000))
        (then (drop (memory.atomic.wait32 (global.get $done) (local.get $seen) (i64.const 100000)))))
      (br $look)))

  (func $work (local $index i32) (local $entry i32)
    (loop $next
      (local.set $index (i32.atomic.rmw.add (global.get $taken) (i32.const 1)))
      (br_if 1 (i32.ge_u (local.get $index) (i32.const {run_calls})))
      (local.set $entry (call $entry (local.get $index)))
      (call $await (i32.load (local.get $entry)))
      (call $call (local.get $entry))
      (drop (i32.atomic.rmw.add (global.get $done) (i32.const 1)))
      (br $next)))

  ;; Unpacks the weights. Call it once, when their file has been copied into memory.
  (func (export "prepare")
    (call $calls (i32.const {run_calls}) (i32.const {all_calls})))

  (func (export "run")
    (i32.atomic.store (global.get $done) (i32.const 0))
    (i32.atomic.store (global.get $taken) (i32.const 0))
    (drop (i32.atomic.rmw.add (global.get $runs) (i32.const 1)))
    (drop (memory.atomic.notify (global.get $runs) (i32.const -1)))
    (call $work)
    (call $await (i32.const {run_calls})))

  ;; What another thread calls, on the same memory. It helps with every run, and never returns.
  (func (export "help") (local $seen i32)
    (loop $next
      (drop (memory.atomic.wait32 (global.get $runs) (local.get $seen) (i64.const -1)))
      (local.set $seen (i32.atomic.load (global.get $runs)))
      (call $work)
      (br $next)))

  {kernels})
