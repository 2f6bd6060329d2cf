/* An addon that is one function. It calls its argument, or without one works in the kernel. It keeps no frame pointer.
 */
#include <stddef.h>
#include <unistd.h>

int napi_get_cb_info(void *env, void *info, size_t *n_arguments, void **arguments, void **receiver, void **data);
int napi_call_function(void *env, void *receiver, void *function, size_t n_arguments, void **arguments, void **result);
int napi_create_function(void *env, const char *name, size_t length, void *callback, void *data, void **result);

static void *addon_call(void *env, void *info) {
        void *callback, *receiver, *result = NULL;
        size_t n_arguments = 1;

        napi_get_cb_info(env, info, &n_arguments, &callback, &receiver, NULL);
#ifdef __x86_64__
        __asm__ volatile("mov $1, %%ebp" ::: "rbp");
#endif
        if (n_arguments > 0)
                napi_call_function(env, receiver, callback, 0, NULL, &result);
        for (int i = 0; n_arguments == 0 && i < 100; i++)
                getppid();
        return result;
}

void *napi_register_module_v1(void *env, void *exports) {
        napi_create_function(env, "", 0, addon_call, NULL, &exports);
        return exports;
}
