create table t(a integer primary key,b text,c real);
with recursive n(i) as (select 1 union all select i+1 from n where i<800000) insert into t select i,hex(randomblob(12)),i*0.37 from n;
create index ib on t(b); select count(*),avg(c) from t group by substr(b,1,1) order by 2 limit 1;
