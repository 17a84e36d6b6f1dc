/* Empty functions under the names that a library on the device has. Only the linker sees them. */
#include "names.h"
