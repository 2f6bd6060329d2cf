uses = ['proto/base', 'proto/model', 'proto/wire', 'daemon/base', 'daemon/channel', 'daemon/broker']
libraries = [cc.find_library('m')]
sources = files(
  'access.c',
  'cgroup-path.c',
  'export.c',
  'history/catalog.c',
  'history/coarsen.c',
  'history/history-dir.c',
  'history/history-query.c',
  'history/history-snapshot.c',
  'history/history.c',
  'history/plan.c',
  'history/slice.c',
  'history/thin.c',
  'kernel-names.c',
  'snapshot-export.c',
  'snapshot.c',
  'store.c',
  'timeline.c',
)
