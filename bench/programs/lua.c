/* Runs workload.lua in the Lua interpreter. */
#include <stdio.h>

#include "embed.h"
#include "lauxlib.h"
#include "lualib.h"

EMBED(workload, "workload.lua");

static const luaL_Reg libraries[] = {
    {LUA_GNAME, luaopen_base},        {LUA_COLIBNAME, luaopen_coroutine}, {LUA_TABLIBNAME, luaopen_table},
    {LUA_STRLIBNAME, luaopen_string}, {LUA_MATHLIBNAME, luaopen_math},    {LUA_UTF8LIBNAME, luaopen_utf8},
};

int main(void)
{
    lua_State *lua = luaL_newstate();
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
        luaL_requiref(lua, libraries[i].name, libraries[i].func, 1);
        lua_pop(lua, 1);
    }
    lua_pushinteger(lua, ROUNDS);
    lua_setglobal(lua, "ROUNDS");
    if (luaL_dostring(lua, workload) != LUA_OK) {
        puts(lua_tostring(lua, -1));
        return 1;
    }
    lua_close(lua);
    return 0;
}
