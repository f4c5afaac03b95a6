/* Runs workload.js in the JavaScript engine QuickJS. */
#include <stdio.h>
#include <sys/time.h>

#include "embed.h"
#include "quickjs.h"

EMBED(workload, "workload.js");

/* The engine seeds its hashes from the time, so the time stands still. */
int _gettimeofday(struct timeval *now, void *zone)
{
    (void)zone;
    *now = (struct timeval){0};
    return 0;
}

static void print_value(JSContext *context, JSValueConst value)
{
    const char *text = JS_ToCString(context, value);
    puts(text);
    JS_FreeCString(context, text);
}

static JSValue print(JSContext *context, JSValueConst self, int count, JSValueConst *arguments)
{
    (void)self, (void)count;
    print_value(context, arguments[0]);
    return JS_UNDEFINED;
}

int main(void)
{
    JSContext *context = JS_NewContext(JS_NewRuntime());
    JSValue global = JS_GetGlobalObject(context);
    JS_SetPropertyStr(context, global, "print", JS_NewCFunction(context, print, "print", 1));
    JS_SetPropertyStr(context, global, "ROUNDS", JS_NewInt32(context, ROUNDS));
    if (JS_IsException(JS_Eval(context, workload, strlen(workload), "workload.js", JS_EVAL_TYPE_GLOBAL))) {
        print_value(context, JS_GetException(context));
        return 1;
    }
    return 0;
}
