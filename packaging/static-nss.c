/* A static glibc still loads the host's NSS modules (myhostname, resolve, sss), which were built
 * for another glibc and can crash it. Use only the two that are linked in. */
#include <nss.h>

__attribute__((constructor)) static void use_built_in_modules(void) {
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("passwd", "files");
}
