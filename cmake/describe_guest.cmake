# cmake -DGUEST=file -DHEADER=file -P describe_guest.cmake
file(SHA256 "${GUEST}" hash)
string(SUBSTRING "${hash}" 0 24 hash)
file(WRITE "${HEADER}" "#define COFFERDAM_GUEST_PATH \"${GUEST}\"\n#define COFFERDAM_GUEST_HASH \"${hash}\"\n")
