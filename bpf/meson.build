# Each NAME/NAME.bpf.c becomes bpf/NAME.skel.h, which holds the compiled programs.
bpf_objects = [
  'events',
  'heap',
  'sampler',
  'waits',
]

libbpf = dependency('libbpf', version: '>= 1.0')
# CC=clang-19 chooses the compiler for BPF too. Beside gcc, a native file can name another `clang`.
clang = cc.get_id() == 'clang' ? cc.cmd_array() : find_program('clang', native: true)
bpftool = find_program('bpftool', '/usr/sbin/bpftool', native: true)

# Debian keeps <asm/...> in a folder for each architecture; in a cross build, that is in the same tree as libbpf.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()

bpf_flags = [
  '-target', 'bpf',
  # For v3, Clang 20 and later emit atomic instructions that arm64 lacks before Linux 5.18.
  '-mcpu=v2',
  '-std=gnu11', '-O2', '-g', '-fno-stack-protector',
  '-Wall', '-Wextra', '-Wno-unused-parameter',
  '-D__TARGET_ARCH_' + {'x86_64': 'x86', 'aarch64': 'arm64'}[host_machine.cpu_family()],
  '-I' + meson.project_source_root(),
  '-ffile-prefix-map=@0@=.'.format(meson.project_source_root()),
  '-fdebug-compilation-dir=.',
  '-nostdlibinc',
  '-idirafter', libbpf.get_variable('includedir'),
  '-idirafter', libbpf.get_variable('includedir') / multiarch,
  '-idirafter', '/usr/include' / multiarch,
  '-idirafter', '/usr/include',
]
if get_option('werror')
  bpf_flags += '-Werror'
endif

bpf_skeletons = []
foreach name : bpf_objects
  compiled = custom_target(
    input: name / name + '.bpf.c',
    output: name + '.debug.o',
    depfile: name + '.d',
    command: [clang, bpf_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
  # Linking drops the DWARF, and keeps the BTF.
  linked = custom_target(
    input: compiled,
    output: name + '.bpf.o',
    command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
  )
  bpf_skeletons += custom_target(
    input: linked,
    output: name + '.skel.h',
    command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', name + '_bpf'],
    capture: true,
  )
endforeach

bpf = declare_dependency(sources: bpf_skeletons, dependencies: libbpf)
