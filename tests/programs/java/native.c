/* The native methods of Scenes.java. */
#include <jni.h>
#include <sys/syscall.h>
#include <unistd.h>

JNIEXPORT void JNICALL Java_Scenes_down(JNIEnv *env, jclass class) {
        (*env)->CallStaticVoidMethod(env, class, (*env)->GetStaticMethodID(env, class, "up", "()V"));
}

JNIEXPORT void JNICALL Java_Scenes_bottom(JNIEnv *env, jclass class) {
        char bytes[32 * 1024];

        /* From glibc 2.41, getrandom() seldom enters the kernel. */
        if (syscall(SYS_getrandom, bytes, sizeof(bytes), 0) < 0)
                (*env)->FatalError(env, "getrandom");
}
