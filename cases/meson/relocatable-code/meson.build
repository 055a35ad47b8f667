project('relocatable', 'cpp', 'cuda', default_options: ['buildtype=plain', 'cuda_std=c++14'])

# Meson has no setting for rdc. nvcc links the program, and so runs the device link.
arch = '-arch=' + get_option('arch')
add_project_arguments(arch, '-rdc=true', language: 'cuda')
add_project_link_arguments(arch, language: 'cuda')

five = static_library('five', '../../common/five.cu')

# With link_with, Meson 1.0 passes the archive through -Xlinker, where nvlink does not see it.
executable('app', '../../common/main.cpp', '../../common/add.cu',
  objects: five.extract_all_objects(recursive: false))
