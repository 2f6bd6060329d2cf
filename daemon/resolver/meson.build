uses = ['proto/base', 'proto/model', 'daemon/channel']
libraries = [
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('liblzma'),
  dependency('libseccomp'),
]
sources = files(
  'arch.c',
  'binary-names.c',
  'binary.c',
  'cfi.c',
  'child.c',
  'debug-file.c',
  'demangle.c',
  'expression.c',
  'footprint.c',
  'golang.c',
  'image.c',
  'inlines.c',
  'machine.c',
  'perf-map.c',
  'plt.c',
  'python-binary.c',
  'python-lines.c',
  'python.c',
  'sandbox.c',
  'sections.c',
  'symbols.c',
  'unwind.c',
)

libdeflate = dependency('libdeflate', required: false)
if libdeflate.found()
  libraries += declare_dependency(dependencies: libdeflate, compile_args: '-DHAVE_LIBDEFLATE')
endif
