add_executable(app ../../../common/main.cpp ../../../common/add.cu)
if(LINK_FX)
  target_link_libraries(app PRIVATE fx)
else()
  add_dependencies(app fx) # builds it, and links nothing
endif()
