# cmake -DGUEST=file -DHELPER=file -DHEADER=file -P describe_guest.cmake
file(WRITE "${HEADER}" "")
foreach(program IN ITEMS GUEST HELPER)
    file(SHA256 "${${program}}" hash)
    string(SUBSTRING "${hash}" 0 24 hash)
    file(APPEND "${HEADER}"
        "#define COFFERDAM_${program}_PATH \"${${program}}\"\n#define COFFERDAM_${program}_HASH \"${hash}\"\n")
endforeach()
