// Compiles HLSL files with Microsoft's libraries, as wgpu does.
//
// Usage: hlsl.exe LIBRARY FILE ENTRY [FILE ENTRY]...
// A file that does not compile gets the compiler's messages in FILE.log.

#define COBJMACROS
#include <d3dcompiler.h>
#include <stdio.h>
#include <windows.h>

// DXC's interfaces are not in MinGW's headers, so their methods are called by position.
#define METHOD(object, position, ...) \
    ((HRESULT (*)(void *, __VA_ARGS__))(*(void ***)(object))[position])

static const GUID DXC = {0x73e22d93, 0xe6ce, 0x47f3, {0xb5, 0xbf, 0xf0, 0x66, 0x4f, 0x39, 0xc1, 0xb0}};
static const GUID COMPILER3 = {0x228b4687, 0x5a6a, 0x4730, {0x90, 0x0c, 0x97, 0x02, 0xb2, 0x20, 0x3f, 0x54}};
static const GUID RESULT = {0x58346cda, 0xdde7, 0x4497, {0x94, 0x61, 0x6f, 0x87, 0xaf, 0x5e, 0x06, 0x59}};

typedef HRESULT (*Create)(const GUID *, const GUID *, void **);

static HRESULT dxc(Create create, const char *text, size_t size, const char *entry, ID3DBlob **log) {
    void *compiler, *result;
    wchar_t name[256];
    mbstowcs(name, entry, 256);
    const wchar_t *arguments[] = {L"-E", name, L"-T", L"cs_6_0", L"-HV", L"2018", L"-Ges"};
    const struct { const void *text; size_t size; UINT encoding; } buffer = {text, size, CP_UTF8};
    HRESULT status = create(&DXC, &COMPILER3, &compiler);
    if (FAILED(status)) return status;
    status = METHOD(compiler, 3, const void *, void *, UINT32, void *, const GUID *, void **)(
        compiler, &buffer, arguments, ARRAYSIZE(arguments), NULL, &RESULT, &result);
    if (FAILED(status)) return status;
    METHOD(result, 3, HRESULT *)(result, &status);
    METHOD(result, 5, ID3DBlob **)(result, log);
    return status;
}

int main(int count, char **arguments) {
    static char text[4 << 20];
    HMODULE library = LoadLibraryExA(arguments[1], NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    Create create = (Create)GetProcAddress(library, "DxcCreateInstance");
    pD3DCompile fxc = (pD3DCompile)GetProcAddress(library, "D3DCompile");
    if (!create && !fxc) return printf("%s is no compiler\n", arguments[1]), 1;
    for (int at = 2; at + 1 < count; at += 2) {
        const char *path = arguments[at], *entry = arguments[at + 1];
        FILE *file = fopen(path, "rb");
        const size_t size = fread(text, 1, sizeof text, file);
        fclose(file);
        ID3DBlob *code, *log = NULL;
        const HRESULT status = create ? dxc(create, text, size, entry, &log)
                                      : fxc(text, size, path, NULL, NULL, entry, "cs_5_1",
                                            D3DCOMPILE_ENABLE_STRICTNESS, 0, &code, &log);
        if (SUCCEEDED(status)) continue;
        sprintf(text, "%s.log", path);
        file = fopen(text, "wb");
        if (log) fwrite(ID3D10Blob_GetBufferPointer(log), 1, ID3D10Blob_GetBufferSize(log), file);
        fclose(file);
    }
    return 0;
}
