uses = ['proto/base', 'proto/model', 'proto/wire', 'daemon/base', 'daemon/broker']
libraries = [cc.find_library('m')]
sources = files(
  'cgroup-path.c',
  'export.c',
  'history/catalog.c',
  'history/coarsen.c',
  'history/history.c',
  'history/ledger.c',
  'history/plan.c',
  'history/recall.c',
  'history/relay.c',
  'history/slice.c',
  'history/thin.c',
  'history/worker.c',
  'kernel-names.c',
  'store.c',
  'window-export.c',
  'window.c',
)
