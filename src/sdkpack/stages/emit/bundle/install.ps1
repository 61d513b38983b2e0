# Verifies and unpacks this bundle. Extract the zip first; with several volumes, all into one folder.
#
#   powershell -ExecutionPolicy Bypass -File install.ps1 -Prefix DIR    DIR\current is the tree
#   powershell -ExecutionPolicy Bypass -File install.ps1 -Verify        only check the bundle
#
# Exit status: 0 done, 1 failed, 2 wrong usage, 3 the bundle is damaged.
param([string]$Prefix, [switch]$Verify)
$ErrorActionPreference = 'Stop'
Add-Type -AssemblyName System.IO.Compression.FileSystem

function Fail([int]$Status, [string]$Text) {
    [Console]::Error.WriteLine("error: $Text")
    exit $Status
}

function Get-Sha256([string]$Path) {
    (Get-FileHash -Algorithm SHA256 -LiteralPath $Path).Hash.ToLower()
}

function Below([string]$Folder, [string]$Name) { [IO.Path]::Combine($Folder, $Name) }

function Read-Json([string]$Path) { [IO.File]::ReadAllText($Path) | ConvertFrom-Json }

function Test-Tree([string]$Root) {
    $manifest = Below $Root 'sdkpack-manifest.json'
    if (-not [IO.File]::Exists($manifest)) { return $false }
    if ((Get-Sha256 $manifest) -ne $index.manifest_sha256) { return $false }
    foreach ($file in (Read-Json $manifest).files) {
        $path = Below $Root $file.path
        if (-not [IO.File]::Exists($path) -or (Get-Sha256 $path) -ne $file.sha256) { return $false }
    }
    $true
}

function Expand-Tree([string]$Work) {
    $archive = Below $PSScriptRoot $index.parts[0].name
    if ($index.parts.Count -gt 1) {
        $archive = Below $Work 'tree.zip'
        $joined = [IO.File]::Create($archive)
        try {
            foreach ($part in $index.parts) {
                $piece = [IO.File]::OpenRead((Below $PSScriptRoot $part.name))
                try { $piece.CopyTo($joined) } finally { $piece.Dispose() }
            }
        } finally { $joined.Dispose() }
    }
    [IO.Compression.ZipFile]::ExtractToDirectory($archive, $Work)
    Below $Work $index.top
}

function Sync-Tree([string]$Root) {
    foreach ($path in [IO.Directory]::EnumerateFiles($Root, '*', 'AllDirectories')) {
        $file = [IO.File]::Open($path, 'Open', 'ReadWrite', 'ReadWrite')
        try { $file.Flush($true) } finally { $file.Dispose() }
    }
}

function Install-Tree([string]$Root) {
    $current = Below $Root 'current'
    if (Test-Tree $current) { return "nothing changed; $current already is $($index.description)" }
    $work = Below $Root '.sdkpack-work'
    if ([IO.Directory]::Exists($work)) { [IO.Directory]::Delete($work, $true) }
    [void][IO.Directory]::CreateDirectory($work)
    try {
        $tree = Expand-Tree $work
        if (-not (Test-Tree $tree)) { Fail 3 'the unpacked files do not match the manifest.' }
        Sync-Tree $tree
        if ([IO.Directory]::Exists($current)) {
            $number = 1
            while ([IO.Directory]::Exists((Below $Root "previous-$number"))) { $number++ }
            [IO.Directory]::Move($current, (Below $Root "previous-$number"))
            "The earlier tree is now previous-$number."
        }
        [IO.Directory]::Move($tree, $current)
    } finally { [IO.Directory]::Delete($work, $true) }
    "$current is now $($index.description). Activate it with its activate.bat or activate.ps1."
}

if (-not $Prefix -and -not $Verify) { Fail 2 'no prefix is named. Pass -Prefix DIR, or -Verify.' }
try { $index = Read-Json (Below $PSScriptRoot 'bundle.json') }
catch { Fail 3 'bundle.json is missing or damaged. Extract the whole zip, then run this.' }

$problems = @(foreach ($part in $index.parts) {
    $path = Below $PSScriptRoot $part.name
    if (-not [IO.File]::Exists($path)) { "$($part.name) is missing" }
    elseif (([IO.FileInfo]$path).Length -lt $part.size) { "$($part.name) is truncated" }
    elseif ((Get-Sha256 $path) -ne $part.sha256) { "$($part.name) is altered or foreign" }
})
if ($problems) { Fail 3 "$($problems -join '; '). Copy and extract that volume again." }
if ($Verify) { "$($index.description): the bundle is sound"; exit 0 }

try {
    $root = $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($Prefix)
    $marker = Below $root ".sdkpack-$($index.sdk)"
    [void][IO.Directory]::CreateDirectory($root)
    $leftovers = '[\\/](desktop\.ini|Thumbs\.db|\.DS_Store|\$RECYCLE\.BIN|System Volume Information)$'
    $others = @([IO.Directory]::GetFileSystemEntries($root) | Where-Object { $_ -notmatch $leftovers })
    if (-not [IO.File]::Exists($marker) -and $others) {
        Fail 1 "$root is not empty and not ours. Name a new or empty folder."
    }
    # Held open, so that a second installer stops here.
    $lock = [IO.File]::Open($marker, 'OpenOrCreate', 'ReadWrite', 'None')
    try { Install-Tree $root } finally { $lock.Dispose() }
} catch { Fail 1 "$($_.Exception.Message) Put that right and run again." }
